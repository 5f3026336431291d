// The skyline heuristic in about n log n. An item counts as solid from its first piece to its last.
#include <map>
#include <queue>

#include "pool_planner/packer/greedy.hpp"

namespace tenon::pool_planner::packer {
namespace {

constexpr Index kNone = UINT32_MAX;

// A k-d tree of the waiting items by start and stop, which finds the best one within a stretch.
class Waiting {
 public:
  Waiting(const Problem& problem, const Order& order) : position_of_(order.size()) {
    for (Index rank = 0; rank < order.size(); ++rank) {
      const Item& item = problem.items[order[rank]];
      nodes_.push_back({{item.start, item.stop, rank}, {}});
    }
    build(0, nodes_.size(), true);
  }

  // Its rank, or kNone.
  Index take_best_within(Index start, Index stop) {
    Index best = kNone;
    find(0, nodes_.size(), start, stop, best);
    if (best != kNone) remove(0, nodes_.size(), position_of_[best]);
    return best;
  }

  int64_t work = 0;

 private:
  // Of a subtree: the latest start, the earliest stop and the best rank.
  struct Bounds {
    Index start = 0;
    Index stop = kNone;
    Index rank = kNone;
  };

  struct TreeNode {
    Bounds own;
    Bounds below;
  };

  static size_t middle(size_t first, size_t last) { return (first + last) / 2; }
  [[nodiscard]] Bounds bounds(size_t first, size_t last) const {
    return first < last ? nodes_[middle(first, last)].below : Bounds{};
  }

  void refresh(size_t first, size_t last) {
    const size_t at = middle(first, last);
    Bounds all = nodes_[at].own;
    for (const Bounds side : {bounds(first, at), bounds(at + 1, last)}) {
      all = {std::max(all.start, side.start), std::min(all.stop, side.stop),
             std::min(all.rank, side.rank)};
    }
    nodes_[at].below = all;
  }

  void build(size_t first, size_t last, bool by_start) {
    if (first == last) return;
    const size_t at = middle(first, last);
    TreeNode* const nodes = nodes_.data();
    std::nth_element(nodes + first, nodes + at, nodes + last,
                     [&](const TreeNode& a, const TreeNode& b) {
                       return by_start ? a.own.start < b.own.start : a.own.stop < b.own.stop;
                     });
    position_of_[nodes[at].own.rank] = at;
    build(first, at, !by_start);
    build(at + 1, last, !by_start);
    refresh(first, last);
  }

  void find(size_t first, size_t last, Index start, Index stop, Index& best) {
    const auto improves = [&](Bounds of) {
      return of.rank < best && of.start >= start && of.stop <= stop;
    };
    work += 6;
    if (!improves(bounds(first, last))) return;
    const size_t at = middle(first, last);
    if (improves(nodes_[at].own)) best = nodes_[at].own.rank;
    const bool left_first = bounds(first, at).rank < bounds(at + 1, last).rank;
    if (left_first) find(first, at, start, stop, best);
    find(at + 1, last, start, stop, best);
    if (!left_first) find(first, at, start, stop, best);
  }

  void remove(size_t first, size_t last, size_t position) {
    const size_t at = middle(first, last);
    if (position == at) nodes_[at].own = {};
    if (position < at) remove(first, at, position);
    if (position > at) remove(at + 1, last, position);
    refresh(first, last);
  }

  std::vector<TreeNode> nodes_;
  std::vector<Index> position_of_;
};

// The level from each key up to the next, between two walls. Neighbours differ.
class Outline {
 public:
  Outline(Index section_count, int64_t ground) {
    levels_ = {{-1, INT64_MAX}, {0, ground}, {section_count, INT64_MAX}};
    lowest_.emplace(ground, 0);
  }

  struct Stretch {
    Index start;
    Index stop;
    int64_t level;
    int64_t lower_wall;
  };

  Stretch lowest() {
    for (;; lowest_.pop()) {
      const auto [level, start] = lowest_.top();
      const auto at = levels_.find(start);
      if (at == levels_.end() || at->second != level) continue;
      return {static_cast<Index>(start), static_cast<Index>(std::next(at)->first), level,
              std::min(std::prev(at)->second, std::next(at)->second)};
    }
  }

  // Raises a part of one stretch.
  void raise(const Stretch& stretch, Index start, Index stop, int64_t level) {
    if (stop != stretch.stop) set(stop, stretch.level);
    const auto at = set(start, level);
    if (std::next(at)->second == level) levels_.erase(std::next(at));
    if (std::prev(at)->second == level) levels_.erase(at);
  }

 private:
  std::map<int64_t, int64_t>::iterator set(Index start, int64_t level) {
    lowest_.emplace(level, start);
    return levels_.insert_or_assign(start, level).first;
  }

  using Entry = std::pair<int64_t, int64_t>;  // level, start; may be out of date
  std::map<int64_t, int64_t> levels_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> lowest_;
};

}  // namespace

Offsets skyline(const Problem& problem, Budget& budget) {
  const Order order = order_by(problem, [&](Index index) {
    return std::pair(problem.items[index].length(), problem.items[index].bytes);
  });
  Offsets offsets = problem.initial_offsets();
  int64_t ground = 0;
  for (const Item& item : problem.items)
    ground = std::max(ground, item.is_pinned() ? item.pin + item.bytes : 0);
  Waiting waiting(problem, order);
  Outline outline(problem.section_count, ground);
  for (size_t placed = 0; placed < order.size();) {
    const Outline::Stretch stretch = outline.lowest();
    const Index rank = waiting.take_best_within(stretch.start, stretch.stop);
    if (rank == kNone) {
      outline.raise(stretch, stretch.start, stretch.stop, stretch.lower_wall);
      continue;
    }
    const Item& item = problem.items[order[rank]];
    const int64_t offset = offsets[order[rank]] = round_up(stretch.level, item.alignment);
    outline.raise(stretch, item.start, item.stop, round_up(offset + item.bytes, problem.grid));
    ++placed;
  }
  budget.spend(waiting.work + 1000 * std::ssize(order));
  return offsets;
}

}  // namespace tenon::pool_planner::packer
