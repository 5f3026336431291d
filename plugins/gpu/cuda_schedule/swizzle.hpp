// Spreads the columns of a tile over the banks of shared memory.
#pragma once

#include <tenon/analysis/bounds.hpp>

#include "cuda_schedule/passes.hpp"

namespace tenon::cuda_schedule {

// Whether the index is always a multiple of `count`.
bool is_multiple(Node index, int64_t count, analysis::Bounds& bounds);

// Permutes the 16-byte runs in each row of the allocation by the row's number, so that the same run
// of eight neighbouring rows lies in eight different groups of banks. The code, which must hold all
// its uses, is left alone unless each of them stays within one run.
Node swizzled(Node code, Allocate tile, analysis::Bounds& bounds);

}  // namespace tenon::cuda_schedule
