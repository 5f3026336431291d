// The exact search. Any plan can be settled until each item rests on another or on the ground, so
// it builds only such plans, from the bottom up. Each step picks an item that could lie on the
// floor of a valley: either it does, or it must come to rest on something that is not yet placed.
//
// What makes it fast is the choice of where to branch. Any valley will do, so it takes the section
// with the fewest options for the failures seen there, and restarts often with other preferences.
//
// It counts an item as whole in all its pieces, so with windows it proves nothing impossible.
#pragma once

#include <random>
#include <vector>

#include "pool_planner/packer/budget.hpp"
#include "pool_planner/packer/problem.hpp"

namespace tenon::pool_planner::packer {

class ValleySearch {
 public:
  // Time and memory grow with the square of the items, and the search recurses once for each.
  static constexpr size_t kMostItems = 4096;

  ValleySearch(const Problem& problem, Budget& budget, uint64_t seed);

  // What it learns carries over to later calls.
  Outcome fit(int64_t capacity, int64_t work);

  // After kFound.
  [[nodiscard]] const Offsets& offsets() const { return offsets_; }

 private:
  // Unplaced items that conflict with no other unplaced ones, kept by falling `low`.
  struct Group {
    Order items;
    Index start = 0;
    Index stop = 0;
    double blame = 0;  // the most of any of its sections
  };

  struct Bounds {
    int64_t rest;  // where it would lie on what is placed
    int64_t low;   // the lowest that it may lie; above `rest` while it waits for a support
  };

  struct Change {
    Index item;
    bool is_placement;
    Bounds before;
  };

  struct DeadEnd {
    uint64_t state = 0;
    int64_t capacity = -1;
  };

  template <typename Each>
  void for_unplaced_neighbours(Index item, Each each);
  [[nodiscard]] bool is_supported(Index item) const {
    return bounds_[item].low == bounds_[item].rest;
  }
  void set(Index item, Bounds bounds);
  void place(Index item);
  void undo_to(size_t changes);
  void blame(Index start, Index stop);

  bool lift_waiting(const Group& group);
  bool check_sections(Group& group);
  std::vector<Group> split(Group all);
  Outcome solve_parts(Order items);
  Outcome solve(Group& group, bool is_checked);
  [[nodiscard]] uint64_t state_of(const Group& group) const;
  [[nodiscard]] const Index* find_foundation(const Group& group) const;
  Index choose_section(const Group& group);
  Index choose_item(const Group& group);
  void draw_preferences();

  const Problem& problem_;
  const std::vector<Item>& items_;
  Budget& budget_;
  std::mt19937_64 random_;
  size_t words_;
  std::vector<uint64_t> neighbours_;  // a row of bits per item
  std::vector<uint64_t> unplaced_;
  std::vector<uint64_t> salts_;
  Order twins_;                   // the first item that is just like each
  std::vector<int64_t> padding_;  // per section, the most that its topmost item can save
  bool is_evenly_aligned_ = true;

  int64_t capacity_ = 0;
  int64_t failures_ = 0;
  int64_t restart_at_ = 0;
  int64_t work_limit_ = 0;
  std::vector<Bounds> bounds_;
  std::vector<Change> trail_;
  Offsets offsets_;
  std::vector<double> preferences_;
  std::vector<double> blame_;  // per section
  std::vector<DeadEnd> dead_ends_;

  // Per section, as check_sections left them.
  std::vector<int64_t> floors_;
  std::vector<int64_t> to_place_;
  // Scratch, per section.
  std::vector<Index> furthest_stop_;  // of the items that start there
  std::vector<Index> part_of_;
  std::vector<Index> level_until_;  // the end of the level stretch that it is in
  std::vector<int> options_;
  Order candidates_;
};

}  // namespace tenon::pool_planner::packer
