// The steps during which each storage holds something. A value lives from the writes that cover a
// read to that read, so a buffer that each iteration fills anew is dead at the loop's back edge.
#pragma once

#include "cuda_dyn_shared/footprint.hpp"

namespace tenon::cuda_dyn_shared {

using Liveness = std::vector<std::vector<bool>>;  // by storage, then by step

Liveness find_liveness(const Flow& flow, Footprints& footprints);

}  // namespace tenon::cuda_dyn_shared
