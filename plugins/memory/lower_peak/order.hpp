// The order of independent stages.
#pragma once

#include "lower_peak/program.hpp"

namespace tenon::lower_peak {

// The program in an order whose peak of live tensors is lower, if one is found.
std::optional<Program> reorder(const Program& program);

}  // namespace tenon::lower_peak
