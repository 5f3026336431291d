// Chooses a pool and an offset for each piece of storage.
#pragma once

#include <string>
#include <vector>

#include "pool_planner/planner/candidates.hpp"

namespace tenon::pool_planner {

struct PoolPlan {
  std::vector<size_t> members;           // storage, by position
  std::vector<packing::PackItem> items;  // the same, as the pool needs them
  packing::Packing packing;
  int64_t alignment = 1;
};

// One plan per pool. Fails, naming the storage, if something fits in none of its candidates.
std::vector<PoolPlan> place(const std::vector<Storage>& storages, const Candidates& candidates,
                            const packing::PackOptions& options);

// For a packing that is too high: "would need 12 more", and whether that is certain.
std::string describe_excess(const packing::Packing& packing, int64_t capacity);

}  // namespace tenon::pool_planner
