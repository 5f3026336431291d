// The inline PTX that tenon emits, from the PTX manual's figures of each lane's elements. It shares
// no code with the emulator's expansions. cuda_on_cpu.py puts these calls in place of the `asm`.
#pragma once

#include <bit>
#include <string_view>
#include <type_traits>

#include "cuda_runtime.h"

namespace shim {

struct Operands {
  const void* a;
  const void* b;
};
inline Operands posted[1024];

// Runs `work` on the operands of all the warp's lanes.
void as_warp(Operands own, const auto& work) {
  posted[number] = own;
  __syncwarp();
  work(&posted[number / 32 * 32]);
  __syncwarp();
}

inline double element(const void* registers, int index, std::string_view type) {
  if (type == "s8") return static_cast<const int8_t*>(registers)[index];
  if (type == "u8") return static_cast<const uint8_t*>(registers)[index];
  uint16_t bits = 0;
  memcpy(&bits, static_cast<const char*>(registers) + 2 * index, 2);
  if (type == "f16") return std::bit_cast<_Float16>(bits);
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// Sums are float or, for integers, uint32_t.
template <typename Sum>
void mma(Sum (&c)[4], const void* a, const void* b, int depth, std::string_view a_type,
         std::string_view b_type) {
  as_warp({a, b}, [&](const Operands* lanes) {
    const int packed = std::is_integral_v<Sum> ? 4 : 2;
    double left[16][32];
    double right[32][8];
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < depth / 2; ++i) {
        const int word = i / packed;
        const int k = lane % 4 * packed + i % packed;
        left[lane / 4 + word % 2 * 8][k + word / 2 * 4 * packed] =
            element(lanes[lane].a, i, a_type);
        if (i < depth / 4)
          right[k + word * 4 * packed][lane / 4] = element(lanes[lane].b, i, b_type);
      }
    }
    for (int i = 0; i < 4; ++i) {
      double sum = 0;
      for (int k = 0; k < depth; ++k)
        sum += left[number % 32 / 4 + i / 2 * 8][k] * right[k][number % 4 * 2 + i % 2];
      c[i] += std::conditional_t<std::is_integral_v<Sum>, int32_t, float>(sum);
    }
  });
}

template <int kCount>
void ldmatrix(uint32_t (&to)[kCount], const void* row, bool transposes) {
  as_warp({row, nullptr}, [&](const Operands* lanes) {
    for (int i = 0; i < 2 * kCount; ++i) {
      int line = number % 32 / 4;
      int column = number % 4 * 2 + i % 2;
      if (transposes) std::swap(line, column);
      memcpy(reinterpret_cast<char*>(to) + 2 * i,
             static_cast<const char*>(lanes[i / 2 * 8 + line].a) + 2 * column, 2);
    }
  });
}

// A copy lands as late as it may.
struct Copy {
  void* to;
  const void* from;  // null for zeros
  size_t bytes;
};
inline thread_local std::deque<std::vector<Copy>> groups(1);  // the last is open

inline void cp_async(void* to, const void* from, size_t bytes, bool valid) {
  memset(to, 0xA5, bytes);
  groups.back().push_back({to, valid ? from : nullptr, bytes});
}

inline void commit_group() { groups.emplace_back(); }

inline void wait_group(size_t pending) {
  for (; groups.size() > pending + 1; groups.pop_front()) {
    for (const auto [to, from, bytes] : groups.front())
      from != nullptr ? memcpy(to, from, bytes) : memset(to, 0, bytes);
  }
}

}  // namespace shim
