// Rounding up, for values that are not negative.
#pragma once

#include <cstdint>

namespace tenon {

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }

// Searches align offsets in their inner loops, where a division would show.
constexpr int64_t round_up(int64_t value, int64_t step) {
  const bool is_power_of_two = (step & (step - 1)) == 0;
  return is_power_of_two ? (value + step - 1) & -step : ceil_div(value, step) * step;
}

}  // namespace tenon
