// Which addresses are taken when. A segment tree over the sections holds merged address ranges, so
// a query costs by the holes that it passes, and not by the items that it conflicts with.
#pragma once

#include <vector>

#include "pool_planner/packer/problem.hpp"

namespace tenon::pool_planner::packer {

class Occupancy {
 public:
  explicit Occupancy(const Problem& problem);

  void put(Index item, int64_t offset);

  int64_t lowest_hole(Index item);
  int64_t above_all(Index item);

  [[nodiscard]] int64_t work() const { return work_; }

 private:
  struct Range {
    int64_t low;
    int64_t high;
  };
  using Ranges = std::vector<Range>;

  struct TreeNode {
    Ranges throughout;  // taken by pieces that span this node, but not its parent
    Ranges sometime;    // taken by those, and by all below
  };

  struct Cursor {
    const Range* next;
    const Range* end;
    const Piece* piece;
  };

  void add(Ranges& ranges, Range range);
  void open_cursors(Index item);

  const Problem& problem_;
  size_t leaves_;
  std::vector<TreeNode> tree_;
  std::vector<Cursor> cursors_;
  int64_t work_ = 0;
};

}  // namespace tenon::pool_planner::packer
