// The exact search for problems with windows, where an item may lie above another and yet start
// below it. It keeps everything as low as the decisions so far allow, finds two pieces that
// overlap, and tries each of them on top of the other.
#pragma once

#include <vector>

#include "pool_planner/packer/budget.hpp"
#include "pool_planner/packer/problem.hpp"

namespace tenon::pool_planner::packer {

class OrderSearch {
 public:
  static constexpr size_t kMostItems = 1024;

  OrderSearch(const Problem& problem, Budget& budget);

  Outcome fit(int64_t capacity, int64_t work);

  // After kFound.
  [[nodiscard]] const Offsets& offsets() const { return offsets_; }

 private:
  // The offset of `upper` is at least `distance` more than that of `lower`.
  struct Stacking {
    Index lower;
    Index upper;
    int64_t distance;
  };

  // Two items that must be stacked one way or the other.
  struct Choice {
    Stacking one;
    Stacking other;
    double blame = 1;
  };

  [[nodiscard]] int64_t room_after(const Stacking& stacking) const;
  Choice* tightest_overlap();
  bool impose(const Stacking& stacking);
  Outcome solve(size_t depth);

  const Problem& problem_;
  Budget& budget_;
  std::vector<Choice> choices_;
  bool is_complete_ = true;  // no choice was left out for lack of room
  int64_t period_ = 1;       // of all alignments together
  int64_t capacity_ = 0;
  int64_t work_limit_ = 0;
  Offsets offsets_;
  std::vector<std::vector<Stacking>> above_;  // per item, what has been decided
};

}  // namespace tenon::pool_planner::packer
