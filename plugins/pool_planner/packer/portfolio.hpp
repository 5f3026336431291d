// The anytime packer: cheap heuristics first, then exact search for as long as the budget lasts.
#pragma once

#include <optional>

#include "packer/budget.hpp"
#include "packer/problem.hpp"

namespace tenon::packer {

struct Plan {
  Offsets offsets;
  int64_t height = INT64_MAX;
  int64_t lower_bound = 0;
};

// Stops at the capacity, or without one at a height that it has proved optimal.
Plan search(const Problem& problem, std::optional<int64_t> capacity, Budget& budget);

}  // namespace tenon::packer
