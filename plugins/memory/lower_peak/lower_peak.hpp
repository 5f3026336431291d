#pragma once

#include <tenon/sdk.hpp>

namespace tenon::lower_peak {

Node lower_peak(Node module);

}  // namespace tenon::lower_peak
