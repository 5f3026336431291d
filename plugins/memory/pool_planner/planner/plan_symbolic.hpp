#pragma once

#include <tenon/sdk.hpp>

namespace tenon::pool_planner {

// Gives the entry's own allocations of symbolic size places in a single one.
Node plan_symbolic(Node module);

}  // namespace tenon::pool_planner
