// The operators of Relax that a dense layer is made of: their types, and their loops.
#pragma once

#include <string_view>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::relax {

inline constexpr std::string_view kPrefix = "relax.";

// The kind's name without the prefix; empty for any other kind.
inline std::string_view operator_of(Node node) {
  const std::string_view kind = node.kind_name();
  return kind.starts_with(kPrefix) ? kind.substr(kPrefix.size()) : "";
}

// From the operands and attributes, which it checks.
Node result_type(Node call);

// For each axis of the result of a permute_dims, the operand's.
std::vector<int64_t> axes_of(Node call);

Node lower(Node module);

}  // namespace tenon::relax
