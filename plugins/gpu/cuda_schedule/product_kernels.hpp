// The two kernels that compute a product in tiles.
#pragma once

#include "cuda_schedule/tiles.hpp"

namespace tenon::cuda_schedule {

// The accumulators' rows are this many elements longer in shared memory, to spread them over banks.
inline constexpr int64_t kSumPadding = 8;

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t warp_rows;
  int64_t warp_columns;
  int64_t stages;
  int64_t depth_bytes = 128;  // at most one line of the cache, and one row of the banks
};

// On tensor cores. The loop over the depth is left to pipeline-stages.
Node product_kernel(const Matmul& product, const Tile& tile, Host& host);

// A square of threads shares the rows and the columns evenly.
struct PlainTile {
  int64_t rows;
  int64_t columns;
  int64_t threads_across;
};

// Without tensor cores. The factors may lie in any way.
Node plain_product_kernel(const Matmul& product, const PlainTile& tile, Host& host);

}  // namespace tenon::cuda_schedule
