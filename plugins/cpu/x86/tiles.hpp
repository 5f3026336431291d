// The tile intrinsics in AVX2 and in AVX-512 with VNNI. Each emitter declines, which leaves the
// node to its expander, unless the operands are whole registers of the types that it expects.
#pragma once

#include <tenon/kind_services.hpp>

namespace tenon::nn::x86 {

using Operands = std::vector<std::string>;
using Emission = std::optional<tenon::Emitted>;

// `bits` is the register's width: 256 or 512.
Emission dot(int bits, tenon::Node node, const Operands& operands);
Emission rescale(int bits, tenon::Node node, const Operands& operands);
Emission rescale_up(int bits, tenon::Node node, const Operands& operands);
Emission narrow(int bits, tenon::Node node, const Operands& operands);
Emission interleave(int bits, tenon::Node node, const Operands& operands);
Emission store_first(int bits, tenon::Node node, const Operands& operands);

}  // namespace tenon::nn::x86
