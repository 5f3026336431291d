// Accesses as one loop sees them, and the proof that two never meet in different iterations.
#pragma once

#include <tenon/analysis/accesses.hpp>
#include <unordered_set>
#include <vector>

namespace tenon::analysis::detail {

// An offset, taken apart around one of its terms, the leader:
// fixed + stride * leader + wide * (some integer) + narrow.
struct Motion {
  bool is_known = false;
  Affine fixed;     // the same in all iterations
  Interval counts;  // the leader's values
  Wide stride = 0;
  Wide wide = 0;
  Interval narrow;
  Interval inner;   // all that varies within one iteration
  Interval whole;   // all but the fixed part
  Term row;         // counter * length, if the access stays within that row of symbolic length
  Wide period = 0;  // if not 0, the offset is known only modulo this
};

// `base % high // low`, as a fused loop's counter is taken apart again. A symbolic divisor has a
// negative number of its own.
struct Digit {
  Node base;
  Wide low = 1;
  Wide high = 0;  // 0 if nothing is cut off
};

struct DigitMotion {
  size_t axis = 0;  // as in Footprint::axes
  Digit digit;
  Interval base_values;
  Motion offset;  // led by the digit
  Motion base;    // led by the counter
};

struct Footprint {
  MemoryAccess access;
  std::vector<Motion> axes;  // led by the counter: the bytes, then each index of a plain buffer
  std::vector<DigitMotion> digits;
  bool keeps_own_order = false;  // so it does no harm if it meets itself
};

class LoopView {
 public:
  LoopView(For loop, Bounds& bounds);

  [[nodiscard]] bool is_private(Node pointer) const { return private_.contains(pointer); }

  // While the bounds know the loops and conditions around the access.
  Footprint footprint(const MemoryAccess& access);

  // Whether no two of them, on one pointer and with a write, touch the same byte in different
  // iterations. Gives up, with false, when `comparisons` run out.
  static bool are_all_apart(std::vector<const Footprint*> prints, int64_t& comparisons);

 private:
  // An offset in bytes or an index, and how far past it the access reaches.
  struct Position {
    Affine form;
    Interval reach;
    Wide period = 0;
  };

  Position position_of(Node index);
  void add_axis(const Position& position, Footprint& print);
  Motion motion(const Position& position, Node leader);
  Digit digit_of(Node atom);
  bool is_invariant(Node expression);
  Node row_length(Node atom);

  Node counter_;
  Bounds& bounds_;
  std::unordered_set<Node> inside_;
  std::unordered_set<Node> private_;
};

}  // namespace tenon::analysis::detail
