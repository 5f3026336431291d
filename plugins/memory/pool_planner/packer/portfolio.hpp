// The anytime packer: cheap heuristics first, then exact search for as long as the budget lasts.
#pragma once

#include <optional>

#include "pool_planner/packer/budget.hpp"
#include "pool_planner/packer/problem.hpp"

namespace tenon::pool_planner::packer {

struct Plan {
  Offsets offsets;
  int64_t height = INT64_MAX;
  int64_t lower_bound = 0;
};

// Stops at the capacity, or without one at a height that it has proved optimal. A problem too large
// to search as a whole also stops once it is within `tolerance`, a fraction, of its lower bound.
Plan search(const Problem& problem, std::optional<int64_t> capacity, double tolerance,
            Budget& budget);

}  // namespace tenon::pool_planner::packer
