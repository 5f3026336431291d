// The space that both searches explore. Fixed jobs keep their order; each movable copy takes a
// slot, where slot k is just before fixed job k.
#pragma once

#include "ethosu_reorder/schedule/program.hpp"

namespace tenon::ethosu_reorder {

struct MovableCopy {
  int job = 0;
  int target = 0;  // the storage that it fills
  int earliest = 0;
  int latest = 0;
  int consumer = 0;        // the first kernel that waits for it; past the last if none does
  std::vector<int> after;  // the movable copies that it must follow
};

struct Freedom {
  Order fixed;
  std::vector<MovableCopy> copies;  // by latest slot, which is also a legal order

  explicit Freedom(const Program& program);
};

// For each slot, a bound on the cycles from the start of its fixed job to the end. It rises when a
// lack of memory has raised the copies' earliest slots.
std::vector<int64_t> remaining_cycles(const Program& program, const Freedom& freedom);

// No schedule is faster.
int64_t cycles_bound(const Program& program, const Freedom& freedom);

}  // namespace tenon::ethosu_reorder
