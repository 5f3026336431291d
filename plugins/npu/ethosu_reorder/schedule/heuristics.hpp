// TVM's two ways of moving copies up. Here a copy also stops at whatever it depends on.
#pragma once

#include "ethosu_reorder/schedule/program.hpp"

namespace tenon::ethosu_reorder {

// Each global copy climbs over at most this many computes, and halts at any other copy.
Order move_by_count(const Program& program, int64_t movements);

// Each global copy climbs one compute, and more while those that it has crossed are shorter than
// it.
Order move_by_cycles(const Program& program);

}  // namespace tenon::ethosu_reorder
