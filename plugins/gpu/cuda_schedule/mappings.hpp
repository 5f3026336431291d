// The two ways in which a plain nest becomes a kernel.
#pragma once

#include <tenon/analysis/pools.hpp>

#include "cuda_schedule/uses.hpp"

namespace tenon::cuda_schedule {

// The driver sets a thread's own bytes aside for every thread that the GPU can hold at once.
inline constexpr int64_t kMostThreadBytes = 4096;

inline bool allocates_more_than(Node statement, int64_t bytes) {
  return statement.is<Allocate>() &&
         analysis::constant_bytes(statement).value_or(INT64_MAX) > bytes;
}

// A thread for each point of the nest, or for each run of points that fills a vector.
Node map_points(PerfectNest nest, Host& host);

// The longest row whose temporaries stay in registers.
inline constexpr int64_t kLongestHeldRow = 16384;

// The length of the row, if the body is a series of loops along one that threads can share: each
// computes elements of the row, or reduces it to scalars.
Node row_length(const PerfectNest& nest, Host& host);

// A group of threads for each point of such a nest.
Node map_rows(const PerfectNest& nest, Host& host);

}  // namespace tenon::cuda_schedule
