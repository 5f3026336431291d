// The bytes that an operation reads and writes, as the proof sees them.
#pragma once

#include "ethosu_reorder/vela/stream.hpp"

namespace tenon::ethosu_reorder::proof {

// Regions are laid end to end, far apart, in one address space.
int64_t address_in(int64_t region, int64_t offset);
int64_t region_at(int64_t address);

std::string describe(int64_t address);
std::string describe(const Operation& operation);

// Address and length, in the order in which the operation takes them.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

struct Traffic {
  Runs reads;
  Runs writes;
};

Traffic traffic_of(const Operation& op, const Npu& npu);

}  // namespace tenon::ethosu_reorder::proof
