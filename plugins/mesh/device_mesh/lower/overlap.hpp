// Starts each collective once its source is ready, and lets it go on until a step needs it.
#pragma once

#include "device_mesh/schedule.hpp"

namespace tenon::device_mesh {

// A step, and the pieces of the arena that it uses.
struct Task {
  Step step;
  size_t operation = 0;  // which it serves
  std::vector<size_t> reads;
  std::vector<size_t> writes;  // and perhaps reads too
  std::optional<size_t> staging;
};

// Reorders the tasks, and sets `awaited_by` where a collective then has work beside it.
void overlap_collectives(std::vector<Task>& tasks);

}  // namespace tenon::device_mesh
