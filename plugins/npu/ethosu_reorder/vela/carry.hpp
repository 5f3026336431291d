// In firmware each NPU operator has a scratch of its own, where Vela planned one for all. This
// finds the bytes that must then be carried from one operator's scratch to a later one's.
#pragma once

#include "ethosu_reorder/vela/liveness.hpp"

namespace tenon::ethosu_reorder {

// One NPU operator, and one of its regions.
struct RegionUse {
  size_t file_offset = 0;  // of the commands
  Effect effect;
  Spans inputs;      // as the model lists them
  Spans outputs;     // likewise
  Spans cpu_writes;  // in Vela's plan, since the NPU operator before
};

// Bytes that are taken from one operator's region when it ends, and put into others' as they start.
struct Carried {
  size_t source = 0;
  Span span;
  std::vector<size_t> readers;
};

// In the order of their sources. They may overlap, and hold bytes that nobody needs: a reader must
// get them in this order, and its listed inputs last.
std::vector<Carried> find_carried(const std::vector<RegionUse>& uses);

}  // namespace tenon::ethosu_reorder
