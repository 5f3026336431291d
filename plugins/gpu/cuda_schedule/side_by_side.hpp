// Small kernels that do not depend on each other share a launch, so that they fill the card
// together. Each keeps its own range of blocks.
#pragma once

#include "cuda_schedule/host.hpp"

namespace tenon::cuda_schedule {

// Joins neighbours among these statements.
Node side_by_side(Node statements, Host& host);

}  // namespace tenon::cuda_schedule
