// What follows what with no barrier between, for one choice of barriers.
#pragma once

#include <functional>
#include <set>

#include <tenon/draft/packing.hpp>
#include "cuda_dyn_shared/liveness.hpp"

namespace tenon::cuda_dyn_shared {

using Barriers = std::vector<bool>;  // for each gap, whether it gets one

struct Hazard {
  size_t first;
  size_t second;
  Distance distance;

  friend auto operator<=>(const Hazard&, const Hazard&) = default;
};

class Hazards {
 public:
  explicit Hazards(const Flow& flow);

  // Those that remain with a barrier in every gap.
  [[nodiscard]] const std::set<Hazard>& incurable() const { return incurable_; }
  Verdict verdict(const Hazard& hazard);

  // Calls `each` for the other hazards within each storage, until it returns false.
  bool for_each(const Barriers& barriers, const std::function<bool(const Hazard&)>& each);
  bool is_safe(const Barriers& barriers) {
    return for_each(barriers, [](const Hazard& /*hazard*/) { return false; });
  }

  // The pairs of storages that may not share a byte.
  packing::Conflicts conflicts(const Barriers& barriers);
  const Liveness& liveness();

 private:
  // `each(second, distance, is_pending)`, until it returns false.
  using Reached = std::function<bool(size_t, const Distance&, bool)>;
  bool follow(size_t first, const std::vector<bool>& stops, const Reached& each) const;
  [[nodiscard]] std::vector<bool> stops_of(const Barriers& barriers) const;

  const Flow& flow_;
  std::vector<std::vector<Edge>> shortcuts_;  // for each step
  Footprints footprints_;
  std::set<Hazard> incurable_;
  Liveness liveness_;
};

}  // namespace tenon::cuda_dyn_shared
