// A quantized addition rescales three times, yet it is a function of just two bytes. Often one
// linear form has the same value for all 65,536 pairs, and takes a quarter of the instructions.
#pragma once

#include <array>
#include <optional>

#include "nn/graph/operators.hpp"

namespace tenon::nn {

// (a * factors[0] + b * factors[1] + offset) >> shift, over the stored bytes. No step overflows.
struct LinearSum {
  std::array<int32_t, 2> factors{};
  int32_t offset = 0;
  int shift = 0;
};

// A form that, once finished, was seen to equal the addition for every pair; or none.
std::optional<LinearSum> find_linear_sum(const Addition& add);

}  // namespace tenon::nn
