// The reductions of tenon/draft/collectives.h, on elements of any dtype in host memory.
#pragma once

#include <tenon/draft/collectives.h>

#include <array>
#include <cmath>
#include <string_view>
#include <tenon/scalars.hpp>

namespace tenon::collective {

inline constexpr std::array<std::string_view, 4> kReductionNames{"sum", "prod", "min", "max"};

// A NaN on either side gives a NaN, so that the order of the ranks does not matter.
template <typename Number>
Number reduced(int32_t reduction, Number a, Number b) {
  if (std::isnan(a)) return a;  // and a NaN in `b` fails each comparison below
  switch (reduction) {
    case TENON_REDUCE_SUM: return a + b;
    case TENON_REDUCE_PROD: return a * b;
    case TENON_REDUCE_MIN: return a < b ? a : b;
    default: return a > b ? a : b;
  }
}

// Integers wrap.
inline void reduce_into(void* total, const void* part, size_t count, DType dtype,
                        int32_t reduction) {
  for (size_t at = 0; at < count * dtype.bytes(); at += dtype.bytes()) {
    char* const a = static_cast<char*>(total) + at;
    const char* const b = static_cast<const char*>(part) + at;
    if (dtype.is_float()) {
      store_float(a, dtype, reduced(reduction, load_number(a, dtype), load_number(b, dtype)));
    } else if (dtype.is_signed() && reduction >= TENON_REDUCE_MIN) {
      store_integer(a, dtype, reduced(reduction, load_integer(a, dtype), load_integer(b, dtype)));
    } else {
      const auto bits =
          reduced<uint64_t>(reduction, load_integer(a, dtype), load_integer(b, dtype));
      store_integer(a, dtype, dtype.wrap(static_cast<int64_t>(bits)));
    }
  }
}

// Writes the element that the reduction ignores.
inline void fill_with_identity(void* data, size_t count, DType dtype, int32_t reduction) {
  const bool is_min = reduction == TENON_REDUCE_MIN;
  int64_t bits = reduction == TENON_REDUCE_PROD ? 1 : 0;
  if (dtype.is_float()) {
    const double extreme = is_min ? INFINITY : -INFINITY;
    store_float(&bits, dtype, reduction >= TENON_REDUCE_MIN ? extreme : static_cast<double>(bits));
  } else if (reduction >= TENON_REDUCE_MIN) {
    const uint64_t least = dtype.is_signed() ? uint64_t{1} << (dtype.bits - 1) : 0;
    bits = dtype.wrap(static_cast<int64_t>(is_min ? ~least : least));
  }
  for (size_t at = 0; at < count * dtype.bytes(); at += dtype.bytes()) {
    store_integer(static_cast<char*>(data) + at, dtype, bits);
  }
}

}  // namespace tenon::collective
