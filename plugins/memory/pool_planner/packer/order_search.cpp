#include "pool_planner/packer/order_search.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::pool_planner::packer {

OrderSearch::OrderSearch(const Problem& problem, Budget& budget)
    : problem_(problem), budget_(budget), above_(problem.items.size()) {
  constexpr size_t kMostChoices = 1 << 20;
  constexpr int64_t kLongestPeriod = int64_t{1} << 31;
  for (Index a = 0; a < problem.items.size() && is_complete_; ++a) {
    const int64_t alignment = problem.items[a].alignment;
    period_ =
        std::max(period_, alignment) >= kLongestPeriod ? INT64_MAX : std::lcm(period_, alignment);
    for (Index b = 0; b < a; ++b) {
      // The differences between the two offsets that are ruled out, as open ranges.
      std::vector<std::pair<int64_t, int64_t>> ranges;
      const auto first = problem.pieces_of(a);
      const auto second = problem.pieces_of(b);
      for (auto x = first.begin(), y = second.begin(); x != first.end() && y != second.end();) {
        if (x->start < y->stop && y->start < x->stop)
          ranges.emplace_back(x->low - y->high, x->high - y->low);
        x->stop < y->stop ? ++x : ++y;
      }
      std::sort(ranges.begin(), ranges.end());
      for (size_t next = 0; next < ranges.size();) {
        auto [from, to] = ranges[next];
        for (; next < ranges.size() && ranges[next].first < to; ++next)
          to = std::max(to, ranges[next].second);
        choices_.push_back({{a, b, to}, {b, a, -from}});
      }
    }
    budget.spend(10 * int64_t{a});
    is_complete_ = choices_.size() < kMostChoices;
  }
}

int64_t OrderSearch::room_after(const Stacking& stacking) const {
  const Item& upper = problem_.items[stacking.upper];
  return (upper.is_pinned() ? upper.pin : capacity_ - upper.bytes) -
         (offsets_[stacking.lower] + stacking.distance);
}

OrderSearch::Choice* OrderSearch::tightest_overlap() {
  const auto holds = [&](const Stacking& each) {
    return offsets_[each.upper] >= offsets_[each.lower] + each.distance;
  };
  Choice* tightest = nullptr;
  std::pair least(true, 0.0);
  for (Choice& choice : choices_) {
    if (holds(choice.one) || holds(choice.other)) continue;
    const int64_t one = room_after(choice.one);
    const int64_t other = room_after(choice.other);
    const std::pair score(std::min(one, other) >= 0,
                          static_cast<double>(std::max(one, other) + 1) / choice.blame);
    if (tightest != nullptr && score >= least) continue;
    least = score;
    tightest = &choice;
  }
  budget_.spend(100 + 3 * std::ssize(choices_) + std::ssize(offsets_));
  return tightest;
}

// Raises all that must now lie higher. False if something cannot.
bool OrderSearch::impose(const Stacking& stacking) {
  int64_t laps = 0;
  std::vector<Stacking> pending{stacking};
  for (size_t next = 0; next < pending.size(); ++next) {
    const Stacking each = pending[next];
    const int64_t least = offsets_[each.lower] + each.distance;
    if (offsets_[each.upper] >= least) continue;
    const Item& upper = problem_.items[each.upper];
    offsets_[each.upper] = round_up(least, upper.alignment);
    if (upper.is_pinned() || offsets_[each.upper] + upper.bytes > capacity_) return false;
    // An item that keeps raising itself through a cycle will do so for ever once alignments repeat.
    if (each.lower == stacking.lower && each.upper == stacking.upper && laps++ > period_)
      return false;
    budget_.spend(10 + 5 * std::ssize(above_[each.upper]));
    if (budget_.is_past(work_limit_)) return false;
    pending.insert(pending.end(), above_[each.upper].begin(), above_[each.upper].end());
    if (next > pending.size() / 2 && next > offsets_.size()) {
      pending.erase(pending.begin(),
                    pending.begin() + static_cast<ptrdiff_t>(std::exchange(next, 0)));
    }
  }
  return true;
}

Outcome OrderSearch::solve(size_t depth) {
  constexpr size_t kDeepest = 4000;
  Choice* const choice = tightest_overlap();
  if (choice == nullptr) return Outcome::kFound;
  if (depth == kDeepest) return Outcome::kUnknown;
  const Offsets before = offsets_;
  const bool one_first = room_after(choice->one) >= room_after(choice->other);
  for (const Stacking& stacking :
       {one_first ? choice->one : choice->other, one_first ? choice->other : choice->one}) {
    above_[stacking.lower].push_back(stacking);
    const Outcome outcome = impose(stacking) ? solve(depth + 1) : Outcome::kImpossible;
    above_[stacking.lower].pop_back();
    if (outcome != Outcome::kImpossible) return outcome;
    if (budget_.is_past(work_limit_)) return Outcome::kUnknown;
    offsets_ = before;
  }
  ++choice->blame;
  return Outcome::kImpossible;
}

Outcome OrderSearch::fit(int64_t capacity, int64_t work) {
  capacity_ = capacity;
  const int64_t end = budget_.spent() + work;
  Outcome outcome = Outcome::kUnknown;
  // Each restart begins with the choices that have failed most.
  for (int64_t slice = 100'000;
       is_complete_ && outcome == Outcome::kUnknown && !budget_.is_past(end); slice += slice / 2) {
    work_limit_ = std::min(end, budget_.spent() + slice);
    offsets_ = problem_.initial_offsets();
    outcome = solve(0);
  }
  return outcome;
}

}  // namespace tenon::pool_planner::packer
