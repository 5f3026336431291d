// A packing problem as the algorithms see it.
#pragma once

#include <tenon/packer.h>

#include <cstdint>
#include <span>
#include <vector>

#include <tenon/draft/rounding.hpp>

namespace tenon::pool_planner::packer {

using Index = uint32_t;
using Order = std::vector<Index>;
using Offsets = std::vector<int64_t>;

// Bytes [low, high) of an item, held during the sections [start, stop). Sections are the largest
// sets of items that are alive together; no other moment says anything new.
struct Piece {
  Index start;
  Index stop;
  int64_t low;
  int64_t high;
};

struct Item {
  int64_t bytes = 0;
  int64_t alignment = 1;
  int64_t pin = -1;
  Index first_piece = 0;
  Index piece_count = 0;  // 0 if it takes no space
  Index start = 0;        // of all its pieces together
  Index stop = 0;

  [[nodiscard]] bool is_pinned() const { return pin >= 0; }
  [[nodiscard]] int64_t length() const { return stop - start; }
};

class Problem {
 public:
  explicit Problem(const TenonPackProblem& given);

  // Some items of another problem, in this order.
  Problem(const Problem& whole, std::span<const Index> chosen);

  [[nodiscard]] std::span<const Piece> pieces_of(Index item) const {
    return {pieces_.data() + items[item].first_piece, items[item].piece_count};
  }

  // The items that take space and are free to move.
  [[nodiscard]] Order movable() const;

  // Pinned items at their pins, and the rest at 0.
  [[nodiscard]] Offsets initial_offsets() const;

  [[nodiscard]] int64_t height_of(const Offsets& offsets) const;

  // Per section, a height that no plan stays under.
  [[nodiscard]] std::vector<int64_t> loads() const;
  [[nodiscard]] int64_t lower_bound() const;

  std::vector<Item> items;
  Index section_count = 0;
  int64_t grid = 0;  // every offset is a multiple of it
  int64_t step = 0;  // some optimal height is a multiple of it
  bool has_pins = false;
  bool has_windows = false;  // some piece is less than its whole item

 private:
  void set_lifetimes(std::vector<TenonLifetime> lifetimes);
  void measure();

  std::vector<Piece> pieces_;
};

}  // namespace tenon::pool_planner::packer
