#include "pool_planner/packer/portfolio.hpp"

#include <random>

#include "pool_planner/packer/greedy.hpp"
#include "pool_planner/packer/order_search.hpp"
#include "pool_planner/packer/valley_search.hpp"

namespace tenon::pool_planner::packer {
namespace {

constexpr size_t kFewestForCores = 600;
constexpr size_t kMostForWhole = 2500;

class Portfolio {
 public:
  Portfolio(const Problem& problem, std::optional<int64_t> capacity, double tolerance,
            Budget& budget)
      : problem_(problem), items_(problem.items), capacity_(capacity), budget_(budget) {
    best_.lower_bound = problem.lower_bound();
    if (items_.size() > kMostForWhole)
      slack_ = static_cast<int64_t>(tolerance * static_cast<double>(best_.lower_bound));
  }

  Plan run() {
    try_heuristics();
    std::optional<ValleySearch> valleys;
    std::optional<OrderSearch> orders;
    const auto count = static_cast<int64_t>(items_.size());
    // About enough to place everything twice.
    int64_t slice = 100'000 + 100 * count * count;
    for (; !is_done(); slice = std::min(slice + slice / 2, INT64_MAX / 8)) {
      const bool is_small = items_.size() <= kMostForWhole;
      if (items_.size() >= kFewestForCores) {
        const int64_t until = budget_.spent() + (is_small ? slice / 4 : 1);
        while (!is_done() && !budget_.is_past(until)) solve_core();
      }
      if (problem_.has_windows && items_.size() <= OrderSearch::kMostItems && !is_done()) {
        descend(orders ? *orders : orders.emplace(problem_, budget_), slice, true);
      }
      if (is_small && !is_done()) {
        descend(valleys ? *valleys : valleys.emplace(problem_, budget_, 0), slice,
                !problem_.has_windows);
      }
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] int64_t goal() const { return capacity_.value_or(best_.lower_bound + slack_); }
  [[nodiscard]] bool is_settled() const {
    return best_.height <= goal() || best_.lower_bound > goal();
  }
  [[nodiscard]] bool is_done() const { return is_settled() || budget_.is_spent(); }

  void offer(Offsets offsets) {
    const int64_t height = problem_.height_of(offsets);
    if (height < best_.height) best_ = {std::move(offsets), height, best_.lower_bound};
  }

  // Real models have many buffers of one size, so the order among those matters.
  [[nodiscard]] Order by_size(int tie_break) const {
    return order_by(problem_, [&](Index index) {
      const Item& item = items_[index];
      const int64_t ties[] = {-int64_t{item.start}, item.length(), item.stop, 0};
      return std::pair(item.bytes, ties[tie_break % std::size(ties)]);
    });
  }

  void try_heuristics() {
    const auto is_met = [&] { return best_.height <= std::max(goal(), best_.lower_bound); };
    offer(first_fit(problem_, by_size(0), budget_));
    if (is_met()) return;
    offer(skyline(problem_, budget_));
    for (int tie_break = 1; tie_break < 4 && !is_met() && !budget_.is_spent(); ++tie_break) {
      offer(first_fit(problem_, by_size(tie_break), budget_));
    }
  }

  // Tries the goal, and then bisects between it and the best so far. Failing costs the whole slice,
  // so a round ends after a few failures; the next has more work for each.
  template <typename Search>
  void descend(Search& search, int64_t slice, bool can_prove) {
    const int64_t step = problem_.step;
    int64_t too_low = goal() - 1;
    for (int failures = 0; !is_done() && failures < 4 && too_low + 1 < best_.height;) {
      const int64_t middle = too_low + (best_.height - too_low) / 2;
      const int64_t wanted = too_low < goal() ? goal() : failures == 3 ? best_.height - 1 : middle;
      const int64_t target = wanted / step * step;
      const Outcome outcome = search.fit(target, slice);
      if (outcome == Outcome::kFound) {
        offer(search.offsets());
        continue;
      }
      if (outcome == Outcome::kImpossible && can_prove) {
        best_.lower_bound = std::max(best_.lower_bound, target + step);
      } else {
        ++failures;
      }
      if (capacity_) return;
      too_low = target + step - 1;
    }
  }

  // In a large problem a few items decide the height: the big ones, above all near the peak. This
  // solves those exactly, as low as they go, and then lets the others fall into the holes.
  void solve_core() {
    // No one size suits all problems: a small core is solved quickly, and a large one leaves less
    // to chance. So attempts take turns, with ever larger ones in between.
    constexpr size_t kCoreSizes[] = {250, 500, 1000, 500, 1000, 1500, 750, 2000, 1000, 3000};
    const size_t attempt = cores_tried_++;
    Order order = by_size(static_cast<int>(random_() % 4));
    // Within a tenth of that, so that a size that comes again gives another core.
    const size_t percent = 90 + random_() % 21;
    const size_t wanted = kCoreSizes[attempt % std::size(kCoreSizes)] * percent / 100;
    const size_t count = std::min(wanted, order.size() * 3 / 4);
    if (attempt % 3 == 2) favour_the_peak(order, count);
    Order chosen(order.begin(), order.begin() + static_cast<ptrdiff_t>(count));
    for (Index index = 0; index < items_.size(); ++index) {
      if (items_[index].is_pinned()) chosen.push_back(index);
    }
    if (chosen.size() > ValleySearch::kMostItems) {
      // Too much is pinned for that; a shaken order may still help.
      for (size_t at = 1; at < order.size(); ++at)
        std::swap(order[at], order[at - random_() % std::min<size_t>(at + 1, 4)]);
      return offer(first_fit(problem_, order, budget_));
    }
    const Problem core(problem_, chosen);
    ValleySearch search(core, budget_, random_());
    const auto slice = static_cast<int64_t>(1'000'000 + 300 * chosen.size() * chosen.size());
    const int64_t lowest = core.lower_bound();
    for (const int64_t capacity : {lowest, lowest + (best_.height - lowest) / 2}) {
      if (search.fit(capacity, slice) != Outcome::kFound) continue;
      Offsets given = search.offsets();
      given.resize(count);
      return offer(first_fit(problem_, order, budget_, given));
    }
  }

  // Moves to the front the largest items among those that are alive around the highest one.
  void favour_the_peak(Order& order, size_t count) {
    Index top = 0;
    while (best_.offsets[top] + items_[top].bytes != best_.height) ++top;
    const int64_t reach = problem_.section_count >> (1 + random_() % 4);
    const auto near = order.begin() + static_cast<ptrdiff_t>(count / 2);
    Order far;
    auto kept = near;
    for (auto next = near; next != order.end(); ++next) {
      const Item& item = items_[*next];
      const bool is_near =
          item.start < items_[top].stop + reach && items_[top].start < item.stop + reach;
      if (is_near && kept - order.begin() < static_cast<ptrdiff_t>(count)) {
        *kept++ = *next;
      } else {
        far.push_back(*next);
      }
    }
    std::copy(far.begin(), far.end(), kept);
  }

  const Problem& problem_;
  const std::vector<Item>& items_;
  std::optional<int64_t> capacity_;
  Budget& budget_;
  Plan best_;
  int64_t slack_ = 0;
  std::mt19937_64 random_;
  size_t cores_tried_ = 0;
};

}  // namespace

Plan search(const Problem& problem, std::optional<int64_t> capacity, double tolerance,
            Budget& budget) {
  return Portfolio(problem, capacity, tolerance, budget).run();
}

}  // namespace tenon::pool_planner::packer
