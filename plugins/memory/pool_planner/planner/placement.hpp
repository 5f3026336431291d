// Chooses a pool and an offset for each piece of storage.
#pragma once

#include <string>
#include <vector>

#include "planner/candidates.hpp"

namespace tenon::planner {

struct PoolPlan {
  std::vector<size_t> members;           // storage, by position
  std::vector<support::PackItem> items;  // the same, as the pool needs them
  support::Packing packing;
  int64_t alignment = 1;
};

// One plan per pool. Fails, naming the storage, if something fits in none of its candidates.
std::vector<PoolPlan> place(const std::vector<Storage>& storages, const Candidates& candidates,
                            const support::PackOptions& options);

// For a packing that is too high: "would need 12 more", and whether that is certain.
std::string describe_excess(const support::Packing& packing, int64_t capacity);

}  // namespace tenon::planner
