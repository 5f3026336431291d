// Reading a struct that starts with its size, whichever SDK it was compiled with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace tenon {

// A copy in which what an older writer lacked is zero. Null gives all zeros.
template <typename Struct>
Struct completed(const Struct* given) {
  Struct copy{};
  if (given != nullptr) std::memcpy(&copy, given, std::min<uint64_t>(given->size, sizeof(Struct)));
  return copy;
}

// Writes as much of `value` as the reader's struct has room for.
template <typename Struct>
void fill_in(Struct* to, Struct value) {
  value.size = to->size;
  std::memcpy(to, &value, std::min<uint64_t>(to->size, sizeof(Struct)));
}

}  // namespace tenon
