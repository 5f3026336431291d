// The operators of Relax that a dense layer is made of, in terms of the `nn` plugin's.
#pragma once

#include <tenon/draft/tensors.hpp>

namespace tenon::relax {

inline constexpr std::string_view kPrefix = "relax.";

// It checks the operands and attributes, and ignores the call's type.
tensors::Tensor defined(Node call);

}  // namespace tenon::relax
