// Searches for the cheapest choice of pools that fits.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "pool_planner/planner/candidates.hpp"

namespace tenon::pool_planner {

// Per storage, a position among its candidates.
using Choices = std::vector<size_t>;

// Gives choices that pass `packs` and cost less than `known`, which may be null. It is exact unless
// its budget runs out.
std::optional<Choices> find_cheapest(const std::vector<Storage>& storages,
                                     const Candidates& candidates, const Choices* known,
                                     const std::function<bool(const Choices&)>& packs,
                                     double effort);

}  // namespace tenon::pool_planner
