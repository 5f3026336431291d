// A fast form for a loop nest that sums products of floats.
#pragma once

#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::device_mesh {

inline Node wide(int64_t value) { return integer(value, kInt64); }

// An int64 that counts from 0.
struct Counter {
  Node variable;
  Node count;
  int64_t most = 0;  // no device's count is greater
};

// The nest in register tiles, if its body is c[..., n] += a[...] * b[...] with n in b alone, in any
// order of axes and with any further loops; else none. It reorders the sums and fuses the products.
Node tile_product(const std::vector<Counter>& counters, Node body, Target target);

}  // namespace tenon::device_mesh
