// What tells one allocator from another: where a block goes. A strategy sees no threads, no streams
// and no bad frees; the ledger deals with those.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "allocators/device.hpp"

namespace tenon::allocators {

struct Block {
  char* data = nullptr;  // null if memory has run out
  uint64_t bytes = 0;    // as rounded
  uint32_t tag = 0;      // the strategy's own
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  // `bytes` is at least 1, and `alignment` a power of two. Neither is past 2^60.
  virtual Block take(uint64_t bytes, uint64_t alignment) = 0;
  virtual void give(const Block& block) = 0;

  // Returns to the device what no block uses.
  virtual void trim() = 0;
};

inline uint64_t round_up(uint64_t value, uint64_t power_of_two) {
  return (value + power_of_two - 1) & -power_of_two;
}

inline bool is_aligned(const void* data, uint64_t alignment) {
  return (reinterpret_cast<uintptr_t>(data) & (alignment - 1)) == 0;
}

// Caches blocks by size, up to `cache_bytes` in all. With 0 and a unit of 1, it is naive.
std::unique_ptr<Strategy> make_pooled(Device& device, uint64_t unit, uint64_t cache_bytes);

std::unique_ptr<Strategy> make_best_fit(Device& device);

// Follows the plan in a CSV file, and passes on to `others` what departs from it.
std::unique_ptr<Strategy> make_planned(std::unique_ptr<Strategy> others, const std::string& path);

}  // namespace tenon::allocators
