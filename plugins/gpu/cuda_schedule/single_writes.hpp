// Finds the shared tiles of which a thread writes no element twice. Only those may be filled by
// asynchronous copies, which land in any order.
#pragma once

#include <tenon/analysis/bounds.hpp>
#include <tenon/effects.hpp>

#include "cuda_schedule/passes.hpp"

namespace tenon::cuda_schedule {

// Each has one store in the code, which starts at another element in each iteration of the loops
// around it. `bounds` must know those loops.
NodeSet tiles_written_once(Node code, Effects& effects, analysis::Bounds& bounds);

}  // namespace tenon::cuda_schedule
