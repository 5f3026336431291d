#include "thumb/thumb.hpp"

namespace tenon::thumb {
namespace {

template <Core Which>
Emission emit(Node node, const Operands& operands) {
  return node.is<kinds::tile::Convolve>() ? convolve(Which, node, operands)
                                          : copy(Which, node, operands);
}

}  // namespace
}  // namespace tenon::thumb

TENON_COMPONENTS(tenon::emitter<tenon::thumb::emit<tenon::thumb::Core::kDsp>>("*@dsp"),
                 tenon::emitter<tenon::thumb::emit<tenon::thumb::Core::kHelium>>("*@helium"));
