// Branch and bound. Live bytes rule out most choices, and the packer judges the few that remain.
#include "pool_planner/planner/assignment.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::pool_planner {
namespace {

class Assigner {
 public:
  Assigner(const std::vector<Storage>& storages, const Candidates& candidates,
           const std::function<bool(const Choices&)>& packs)
      : storages_(storages),
        candidates_(candidates),
        packs_(packs),
        choices_(storages.size()),
        order_(storages.size()) {
    for (const Storage& storage : storages) {
      for (const packing::Lifetime& life : storage.lifetimes) starts_.push_back(life.start);
    }
    std::sort(starts_.begin(), starts_.end());
    starts_.erase(std::unique(starts_.begin(), starts_.end()), starts_.end());
    std::iota(order_.begin(), order_.end(), 0);
  }

  std::optional<Choices> run(const Choices* known, double effort) {
    best_cost_ = known != nullptr ? 0 : HUGE_VAL;
    for (size_t index = 0; known != nullptr && index < known->size(); ++index)
      best_cost_ += extra_cost(index, (*known)[index]);
    // What has most to lose for each byte chooses first, which favours cost; or what is largest,
    // which favours fitting. Holding some room back helps where full pools prove hard to pack.
    for (const double usable : {1.0, 0.97, 0.9}) {
      for (const bool by_loss : {true, false}) {
        const auto key = [&](size_t index) {
          const auto bytes = static_cast<double>(storages_[index].bytes + 1);
          const bool is_forced = candidates_.of_storage[index].size() == 1;
          return std::pair(is_forced ? -HUGE_VAL
                           : by_loss ? -extra_cost(index, 1) / bytes
                                     : -bytes,
                           index);
        };
        std::sort(order_.begin(), order_.end(),
                  [&](size_t a, size_t b) { return key(a) < key(b); });
        work_left_ = static_cast<int64_t>(std::min(2e7 * effort, 1e18));
        if (search(usable) && usable == 1) return best_;
      }
    }
    return best_;
  }

 private:
  [[nodiscard]] double extra_cost(size_t index, size_t choice) const {
    return candidates_.of_storage[index][choice].cost - candidates_.of_storage[index][0].cost;
  }

  // Takes room for the storage in its chosen pool, or gives it back. False if it is overdrawn.
  bool book(size_t index, int64_t sign) {
    std::vector<int64_t>& room = rooms_[candidates_.of_storage[index][choices_[index]].pool];
    bool has_room = true;
    work_left_ -= 20;
    for (const packing::Lifetime& life : storages_[index].lifetimes) {
      size_t at = std::lower_bound(starts_.begin(), starts_.end(), life.start) - starts_.begin();
      for (; at < room.size() && starts_[at] < life.stop; ++at, --work_left_) {
        has_room &=
            (room[at] -= sign * (storages_[index].bytes - life.free_below - life.free_above)) >= 0;
      }
    }
    return has_room;
  }

  // True if it got through all choices.
  bool search(double usable) {
    constexpr int64_t kPackingWork = 5000;
    rooms_.clear();
    for (const Pool& pool : candidates_.pools) {
      const auto room =
          static_cast<int64_t>(static_cast<long double>(pool.capacity.value_or(0)) * usable);
      rooms_.emplace_back(pool.capacity ? starts_.size() : 0, room);
    }
    std::fill(choices_.begin(), choices_.end(), 0);
    std::vector<double> costs{0};  // before each depth
    while (work_left_ > 0) {
      const size_t depth = costs.size() - 1;
      if (depth == order_.size()) {
        work_left_ -= kPackingWork * std::ssize(order_);
        if (packs_(choices_)) {
          best_ = choices_;
          best_cost_ = costs.back();
        }
      } else if (const size_t index = order_[depth];
                 choices_[index] < candidates_.of_storage[index].size() &&
                 costs.back() + extra_cost(index, choices_[index]) < best_cost_) {
        if (book(index, 1)) {
          costs.push_back(costs.back() + extra_cost(index, choices_[index]));
        } else {
          book(index, -1);
          ++choices_[index];
        }
        continue;
      } else {
        choices_[index] = 0;
      }
      if (depth == 0) return true;
      costs.pop_back();
      book(order_[depth - 1], -1);
      ++choices_[order_[depth - 1]];
    }
    return false;
  }

  const std::vector<Storage>& storages_;
  const Candidates& candidates_;
  const std::function<bool(const Choices&)>& packs_;
  std::vector<int64_t> starts_;              // the only moments at which a pool can overflow
  std::vector<std::vector<int64_t>> rooms_;  // per bounded pool, at each of those
  Choices choices_;
  std::vector<size_t> order_;
  std::optional<Choices> best_;
  double best_cost_ = 0;
  int64_t work_left_ = 0;
};

}  // namespace

std::optional<Choices> find_cheapest(const std::vector<Storage>& storages,
                                     const Candidates& candidates, const Choices* known,
                                     const std::function<bool(const Choices&)>& packs,
                                     double effort) {
  return Assigner(storages, candidates, packs).run(known, effort);
}

}  // namespace tenon::pool_planner
