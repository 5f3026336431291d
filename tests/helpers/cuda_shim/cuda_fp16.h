#pragma once

#include <bit>
#include <cstdint>

using half = _Float16;
inline half __ushort_as_half(uint16_t bits) { return std::bit_cast<half>(bits); }
inline uint16_t __half_as_ushort(half value) { return std::bit_cast<uint16_t>(value); }
inline float __half2float(half value) { return value; }
inline half __float2half(float value) { return value; }
