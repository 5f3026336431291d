// Everything starts in the pool that it prefers. While a pool overflows, storage that is alive
// where it overflows moves on to its next candidate.
#include "planner/placement.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tenon::planner {
namespace {

bool meet(const Storage& a, const Storage& b) {
  for (const support::Lifetime& x : a.lifetimes) {
    for (const support::Lifetime& y : b.lifetimes) {
      if (x.start < y.stop && y.start < x.stop) return true;
    }
  }
  return false;
}

class Placer {
 public:
  Placer(const std::vector<Storage>& storages, const Candidates& candidates,
         std::string_view algorithm)
      : storages_(storages),
        candidates_(candidates),
        algorithm_(algorithm),
        choices_(storages.size()),
        shortfalls_(storages.size()) {}

  std::vector<PoolPlan> place() {
    std::vector<PoolPlan> plans(candidates_.pools.size());
    for (size_t pool = 0; pool < plans.size();) {
      plans[pool] = pack(pool);
      const int64_t excess =
          plans[pool].packing.height - candidates_.pools[pool].capacity.value_or(INT64_MAX);
      pool = excess > 0 ? std::min(pool, move_one_out(pool, plans[pool], excess)) : pool + 1;
    }
    return plans;
  }

 private:
  [[nodiscard]] PoolPlan pack(size_t pool) const {
    PoolPlan plan{{}, {}, candidates_.pools[pool].alignment};
    std::vector<support::PackItem> items;
    for (size_t index = 0; index < storages_.size(); ++index) {
      if (candidates_.of_storage[index][choices_[index]] != pool) continue;
      plan.members.push_back(index);
      support::PackItem& item = items.emplace_back(storages_[index]);
      item.alignment = std::max(item.alignment, candidates_.pools[pool].alignment);
      plan.alignment = std::max(plan.alignment, item.alignment);
    }
    plan.packing = support::pack(items, {.algorithm = algorithm_});
    return plan;
  }

  // Gives the pool that it went to.
  size_t move_one_out(size_t pool, const PoolPlan& plan, int64_t excess) {
    size_t top = 0;
    while (plan.packing.offsets[top] + storages_[plan.members[top]].bytes != plan.packing.height)
      ++top;
    const size_t highest = plan.members[top];
    // Best is the smallest that is enough, and then the largest.
    const auto merit = [&](size_t index) {
      const int64_t bytes = storages_[index].bytes;
      const bool can_move = choices_[index] + 1 < candidates_.of_storage[index].size();
      const bool is_near = index == highest || meet(storages_[index], storages_[highest]);
      return std::tuple(can_move, is_near, bytes >= excess, bytes >= excess ? -bytes : bytes);
    };
    size_t chosen = *std::max_element(plan.members.begin(), plan.members.end(),
                                      [&](size_t a, size_t b) { return merit(a) < merit(b); });
    const bool can_move = std::get<0>(merit(chosen));
    std::string& tried = shortfalls_[chosen];
    tried += fmt::format("\n  pool '{}' has {} bytes, and would need {} more",
                         candidates_.pools[pool].name, *candidates_.pools[pool].capacity, excess);
    if (can_move) return candidates_.of_storage[chosen][++choices_[chosen]];
    throw Error(storages_[chosen].node.location(),
                fmt::format("'{}' ({} bytes) fits in none of its pools:{}",
                            storages_[chosen].name(), storages_[chosen].bytes, tried));
  }

  const std::vector<Storage>& storages_;
  const Candidates& candidates_;
  std::string_view algorithm_;
  std::vector<size_t> choices_;  // per storage, a position among its candidates
  std::vector<std::string> shortfalls_;
};

}  // namespace

std::vector<PoolPlan> place(const std::vector<Storage>& storages, const Candidates& candidates,
                            std::string_view algorithm) {
  return Placer(storages, candidates, algorithm).place();
}

}  // namespace tenon::planner
