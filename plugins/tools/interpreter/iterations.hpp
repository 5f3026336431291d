// Finds a byte that two iterations of a parallel or vectorized loop share, and one of them writes.
// Each iteration takes the next number of a clock, and each byte remembers when it was used.
#pragma once

#include <cstdint>
#include <tenon/views.hpp>
#include <vector>

namespace tenon::interpreter {

class Iterations {
 public:
  struct Use {
    uint32_t written = 0;
    uint32_t read = 0;
  };

  [[nodiscard]] bool are_watched() const { return !loops_.empty(); }

  void enter(For loop) { loops_.push_back({loop, ++now_, now_}); }
  void next() { loops_.back().iteration_began = ++now_; }
  void leave() { loops_.pop_back(); }

  // Throws if the access depends on another iteration's.
  void note(Use& byte, bool writes, Node owner) const;

 private:
  struct Loop {
    For node;
    uint32_t began;
    uint32_t iteration_began;
  };

  // The loop in which that time lies in an earlier iteration, if any.
  [[nodiscard]] For loop_since(uint32_t time) const;

  std::vector<Loop> loops_;
  uint32_t now_ = 0;
};

}  // namespace tenon::interpreter
