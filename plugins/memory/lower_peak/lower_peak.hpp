#pragma once

#include <tenon/sdk.hpp>

namespace tenon::peak {

Node lower_peak(Node module);

}  // namespace tenon::peak
