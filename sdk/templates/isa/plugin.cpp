// Writes the dot product of an instruction set. All else comes from the kinds' definitions.
#include <tenon/draft/kinds/nn.hpp>
#include <tenon/kind_services.hpp>

namespace {

using namespace tenon;

// Stands for the chip's own instruction.
constexpr const char* kDot =
    R"(static inline tenon_int32x4 PLUGIN_IDENTIFIER_dot(tenon_int32x4 sum, tenon_int8x4 a,
    tenon_int8x16 b) {
  for (int lane = 0; lane < 16; ++lane) sum[lane / 4] += a[lane % 4] * b[lane];
  return sum;
})";

std::optional<Emitted> emit_dot(Node node, const std::vector<std::string>& operands) {
  const kinds::tile::Dot dot{node};
  if (dot.a().dtype() != kInt8.with_lanes(4) || dot.b().dtype() != kInt8.with_lanes(16) ||
      dot.dtype() != kInt32.with_lanes(4)) {
    return std::nullopt;  // which leaves it to the kind's definition
  }
  const std::string arguments = operands[0] + ", " + operands[1] + ", " + operands[2];
  return Emitted{"PLUGIN_IDENTIFIER_dot(" + arguments + ")", {kDot}};
}

}  // namespace

TENON_COMPONENTS(emitter<emit_dot>("tile.dot@PLUGIN_NAME"));
