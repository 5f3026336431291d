// A product of matrices that tensor cores can compute, and the kernel that does.
#pragma once

#include "cuda_schedule/uses.hpp"

namespace tenon::cuda_schedule {

// The bytes along the depth in a tile: one line of the cache, and one row of the banks.
inline constexpr int64_t kTileDepthBytes = 128;

// The accumulators' rows are this many elements longer in shared memory, to spread them over banks.
inline constexpr int64_t kSumPadding = 8;

// A factor, as lines (the rows of A, or the columns of B) of `depth` elements.
struct Factor {
  Load element;  // in terms of the counters
  Counters lines;
  Node depth;
  bool is_depth_major = true;  // neighbours in memory lie along the depth, and not across lines

  [[nodiscard]] Node index() const { return last_index_of(element); }
  [[nodiscard]] int64_t vector() const { return kVectorBytes / element.dtype().bytes(); }
};

struct Matmul {
  Counters batch;
  Counter depth;
  Factor a;
  Factor b;
  Node sum;       // a variable, for the sum over the depth
  Node epilogue;  // all else that happens at a point
};

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t warp_rows;
  int64_t warp_columns;
  int64_t stages;
};

// Both factors lie in aligned vectors. The loop over the depth is left to pipeline-stages.
Node product_kernel(const Matmul& product, const Tile& tile, Host& host);

}  // namespace tenon::cuda_schedule
