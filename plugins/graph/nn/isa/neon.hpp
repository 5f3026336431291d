// The tile intrinsics in NEON with dot products. Each emitter declines, which leaves the node to
// its expander, unless the operands are whole registers of the types that it expects.
#pragma once

#include <tenon/kind_services.hpp>

namespace tenon::nn::neon {

using Operands = std::vector<std::string>;
using Emission = std::optional<tenon::Emitted>;

Emission dot(tenon::Node node, const Operands& operands);
Emission rescale(tenon::Node node, const Operands& operands);
Emission rescale_up(tenon::Node node, const Operands& operands);
Emission narrow(tenon::Node node, const Operands& operands);
Emission interleave(tenon::Node node, const Operands& operands);
Emission store_first(tenon::Node node, const Operands& operands);

}  // namespace tenon::nn::neon
