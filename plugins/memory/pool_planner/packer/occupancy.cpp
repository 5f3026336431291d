#include "pool_planner/packer/occupancy.hpp"

#include <algorithm>
#include <bit>

namespace tenon::pool_planner::packer {
namespace {

// Calls `each(node, is_spanned)` for the largest nodes that the piece spans, and for those above.
template <typename Each>
void walk(size_t leaves, const Piece& piece, Each each) {
  size_t first = leaves + piece.start;
  size_t last = leaves + piece.stop - 1;
  for (size_t left = first, right = last + 1, width = 1; first != 0;
       first /= 2, last /= 2, width *= 2) {
    if (left < right && left % 2 == 1) each(left++, true);
    if (left < right && right % 2 == 1) each(--right, true);
    left /= 2;
    right /= 2;
    const auto is_cut = [&](size_t node) {
      return node * width < leaves + piece.start || (node + 1) * width > leaves + piece.stop;
    };
    if (is_cut(first)) each(first, false);
    if (last != first && is_cut(last)) each(last, false);
  }
}

}  // namespace

Occupancy::Occupancy(const Problem& problem)
    : problem_(problem), leaves_(std::bit_ceil<size_t>(problem.section_count)), tree_(2 * leaves_) {
  for (Index index = 0; index < problem.items.size(); ++index) {
    if (problem.items[index].is_pinned()) put(index, problem.items[index].pin);
  }
}

void Occupancy::add(Ranges& ranges, Range range) {
  const auto first = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](Range each) { return each.high < range.low; });
  auto last = first;
  for (; last != ranges.end() && last->low <= range.high; ++last) {
    range = {std::min(range.low, last->low), std::max(range.high, last->high)};
  }
  work_ += 20 + (last - first == 1 ? 0 : (ranges.end() - last) / 2);
  if (first == last) {
    ranges.insert(first, range);
  } else {
    *first = range;
    ranges.erase(first + 1, last);
  }
}

void Occupancy::put(Index item, int64_t offset) {
  for (const Piece& piece : problem_.pieces_of(item)) {
    // Nothing can start in the padding, and ranges that touch merge.
    const Range range{offset + piece.low, round_up(offset + piece.high, problem_.grid)};
    walk(leaves_, piece, [&](size_t node, bool is_spanned) {
      add(tree_[node].sometime, range);
      if (is_spanned && node < leaves_) add(tree_[node].throughout, range);
    });
  }
}

void Occupancy::open_cursors(Index item) {
  cursors_.clear();
  for (const Piece& piece : problem_.pieces_of(item)) {
    walk(leaves_, piece, [&](size_t node, bool is_spanned) {
      const Ranges& ranges = is_spanned ? tree_[node].sometime : tree_[node].throughout;
      if (!ranges.empty())
        cursors_.push_back({ranges.data(), ranges.data() + ranges.size(), &piece});
      work_ += 10;
    });
  }
}

int64_t Occupancy::lowest_hole(Index item) {
  open_cursors(item);
  const int64_t alignment = problem_.items[item].alignment;
  int64_t offset = 0;
  for (int64_t before = -1; before != offset;) {
    before = offset;
    for (auto& [next, end, piece] : cursors_) {
      const Range* const first = next;
      for (; next != end && next->low < offset + piece->high; ++next) {
        if (next->high > offset + piece->low) offset = round_up(next->high - piece->low, alignment);
      }
      work_ += 4 * (1 + next - first);
    }
  }
  return offset;
}

int64_t Occupancy::above_all(Index item) {
  open_cursors(item);
  int64_t offset = 0;
  for (const Cursor& cursor : cursors_)
    offset = std::max(offset, cursor.end[-1].high - cursor.piece->low);
  return round_up(offset, problem_.items[item].alignment);
}

}  // namespace tenon::pool_planner::packer
