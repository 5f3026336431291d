// Chooses a pool and an offset for each piece of storage.
#pragma once

#include <string_view>
#include <vector>

#include "planner/candidates.hpp"

namespace tenon::planner {

struct PoolPlan {
  std::vector<size_t> members;  // storage, by position
  support::Packing packing;     // of the members
  int64_t alignment = 1;
};

// One plan per pool. Fails, naming the storage, if something fits in none of its candidates.
std::vector<PoolPlan> place(const std::vector<Storage>& storages, const Candidates& candidates,
                            std::string_view algorithm);

}  // namespace tenon::planner
