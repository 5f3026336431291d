// Small helpers for writing the definitions of operators. Link tenon::tensors and tenon::fmt.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <tenon/draft/tensors.hpp>

namespace tenon::tensors {

// For operands or attributes that are not valid.
template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> format, const Arguments&... arguments) {
  if (!holds) throw Error(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

// The items in [first, last), as far as there are any.
template <typename Item>
std::vector<Item> part_of(const std::vector<Item>& items, size_t first, size_t last = SIZE_MAX) {
  last = std::min(last, items.size());
  return {items.begin() + std::min(first, last), items.begin() + last};
}

template <typename Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Tensor squared(Tensor x) {
  return elementwise(x, [](Scalar each) { return each * each; });
}

}  // namespace tenon::tensors
