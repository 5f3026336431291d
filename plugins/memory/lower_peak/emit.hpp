// Writes a plan as IR.
#pragma once

#include "lower_peak/plans.hpp"

namespace tenon::lower_peak {

// A fused group becomes a func that works through a table. An overlap becomes an attribute of a
// call, as tenon/draft/overlap.hpp describes.
Node emit(const Plan& plan);

}  // namespace tenon::lower_peak
