// One element of any scalar dtype in little-endian memory, which need not be aligned.
#pragma once

#include <bit>
#include <cstring>
#include <tenon/floats.hpp>

namespace tenon {

// For integers, booleans and handles.
inline int64_t load_integer(const void* at, DType dtype) {
  int64_t value = 0;
  std::memcpy(&value, at, dtype.bits / 8);
  return dtype.wrap(value);
}

inline void store_integer(void* at, DType dtype, int64_t value) {
  std::memcpy(at, &value, dtype.bits / 8);
}

// For any dtype; wide integers are rounded.
inline double load_number(const void* at, DType dtype) {
  const int64_t bits = load_integer(at, dtype);
  if (dtype.is_unsigned()) return static_cast<double>(static_cast<uint64_t>(bits));
  if (!dtype.is_float()) return static_cast<double>(bits);
  if (dtype.bits == 16) return decode_half(dtype, static_cast<uint16_t>(bits));
  return dtype.bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                          : std::bit_cast<double>(bits);
}

inline void store_float(void* at, DType dtype, double value) {
  if (dtype.bits == 16) return store_integer(at, dtype, encode_half(dtype, value));
  store_integer(at, dtype,
                dtype.bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                 : std::bit_cast<int64_t>(value));
}

}  // namespace tenon
