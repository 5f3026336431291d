// The 16-bit float formats, for which C++20 has no types.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <tenon/dtype.hpp>

namespace tenon {

namespace detail {

struct FloatFormat {
  int fraction_bits;
  int bias;
};

constexpr FloatFormat format_of(DType dtype) {
  if (dtype.bits == 32) return {23, 127};
  return dtype.code == TENON_CODE_BFLOAT ? FloatFormat{7, 127} : FloatFormat{10, 15};
}

}  // namespace detail

// The nearest value of a float dtype, ties to even.
inline double round_to(DType dtype, double value) {
  if (dtype.bits == 64 || !std::isfinite(value) || value == 0) return value;
  const auto [fraction_bits, bias] = detail::format_of(dtype);
  const int unit = std::max(std::ilogb(value), 1 - bias) - fraction_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  if (std::abs(rounded) < std::ldexp(2.0, bias)) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

inline double decode_half(DType dtype, uint16_t bits) {
  const auto [fraction_bits, bias] = detail::format_of(dtype);
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const int exponent = (bits & 0x7FFF) >> fraction_bits;
  double magnitude = std::ldexp(exponent == 0 ? fraction : fraction | 1 << fraction_bits,
                                std::max(exponent, 1) - bias - fraction_bits);
  if (exponent == 2 * bias + 1) {
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

inline uint16_t encode_half(DType dtype, double value) {
  const auto [fraction_bits, bias] = detail::format_of(dtype);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const double magnitude = std::abs(round_to(dtype, value));
  if (std::isnan(value)) return static_cast<uint16_t>(infinity | 1 << (fraction_bits - 1));
  if (std::isinf(magnitude)) return static_cast<uint16_t>(sign | infinity);
  const int exponent = std::max(magnitude == 0 ? -bias : std::ilogb(magnitude), 1 - bias);
  // The leading one of a normal number carries into the exponent field.
  const int significand = static_cast<int>(std::ldexp(magnitude, fraction_bits - exponent));
  return static_cast<uint16_t>(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

}  // namespace tenon
