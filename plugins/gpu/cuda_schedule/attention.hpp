// Attention, as it is found in plain loops, and its kernel.
#pragma once

#include "cuda_schedule/tiles.hpp"

namespace tenon::cuda_schedule {

// A thread holds half as many sums as a row of the values has elements.
inline constexpr int64_t kWidestHead = 128;

inline constexpr Fold kLargestScore{.operation = Max::kKind, .keeps_nan = true};
inline constexpr Fold kSumOfWeights{.operation = Add::kKind};

struct Attention {
  // Queries by keys. Its epilogue ends with a store of the score, to be redirected.
  Matmul scores;

  // Weights by values. The weights, its factor `a`, give only their dtype.
  Matmul results;

  // Variables in the results' epilogue: the row's largest score, and the sum of its weights.
  Node largest;
  Node total;
};

// None if no tile fits the card.
Node attention_kernel(const Attention& attention, const gpu::Card& card);

}  // namespace tenon::cuda_schedule
