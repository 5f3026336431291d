#include "cuda_dyn_shared/barriers.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::cuda_dyn_shared {
namespace {

// Bounds the search for better places by work: trials times sites.
constexpr int64_t kMoveBudget = 200'000;

// Drops barriers in inner loops first, then early ones: in straight code that leaves the fewest.
Barriers pruned(const Flow& flow, Barriers barriers,
                const std::function<bool(const Barriers&)>& will_do) {
  std::vector<size_t> order(flow.gaps.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::pair(flow.gaps[b].loop_depth, a) < std::pair(flow.gaps[a].loop_depth, b);
  });
  for (const size_t gap : order) {
    if (!barriers[gap]) continue;
    barriers[gap] = false;
    barriers[gap] = !will_do(barriers);
  }
  return barriers;
}

}  // namespace

Barriers barriers_for_data(const Flow& flow, Hazards& hazards, Placer& placer) {
  const auto is_safe = [&](const Barriers& trial) { return hazards.is_safe(trial); };
  const auto score = [&](const Barriers& trial) {
    const packing::Conflicts conflicts = hazards.conflicts(trial);
    return std::tuple(std::count(trial.begin(), trial.end(), true),
                      placer.place(conflicts, kTrialEffort).cost, conflicts.size());
  };
  if (Barriers none(flow.gaps.size(), false); is_safe(none)) return none;
  Barriers best = pruned(flow, Barriers(flow.gaps.size(), true), is_safe);
  auto best_score = score(best);
  int64_t budget = kMoveBudget;
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (size_t from = 0; from < best.size(); ++from) {
      for (size_t to = 0; to < best.size() && best[from] && budget > 0; ++to) {
        if (best[to] || flow.gaps[to].loop_depth > flow.gaps[from].loop_depth) continue;
        budget -= std::ssize(flow.sites);
        Barriers trial = best;
        trial[from] = false;
        trial[to] = true;
        if (!is_safe(trial)) continue;
        budget -= std::ssize(flow.sites) * std::get<0>(best_score);
        trial = pruned(flow, trial, is_safe);
        if (const auto trial_score = score(trial); trial_score < best_score) {
          best = trial;
          best_score = trial_score;
          has_moved = true;
        }
      }
    }
  }
  return best;
}

Barriers barriers_for_space(const Flow& flow, Hazards& hazards, Placer& placer,
                            const std::function<bool(const Layout&)>& is_acceptable) {
  return pruned(flow, Barriers(flow.gaps.size(), true), [&](const Barriers& trial) {
    return hazards.is_safe(trial) &&
           is_acceptable(placer.place(hazards.conflicts(trial), kTrialEffort));
  });
}

}  // namespace tenon::cuda_dyn_shared
