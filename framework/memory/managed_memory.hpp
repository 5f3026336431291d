// One allocator over one raw memory, with defaults for all that its author left out.
#pragma once

#include <tenon/allocator.h>

#include <mutex>
#include <unordered_map>

#include "driver/compilation.hpp"

namespace tenon::kernel {

class ManagedMemory {
 public:
  // Creates the pipeline's allocator. Must run `inside` the compilation.
  ManagedMemory(Compilation& compilation, const TenonMemory& raw);
  ManagedMemory(const ManagedMemory&) = delete;
  ManagedMemory& operator=(const ManagedMemory&) = delete;
  ~ManagedMemory() { destroy_(made_); }

  // No function in it is null.
  [[nodiscard]] const TenonMemory& table() const { return table_; }
  [[nodiscard]] const TenonMemoryTraits& traits() const { return traits_; }

 private:
  void keep_books();

  TenonMemoryTraits traits_;
  void* raw_self_;
  const TenonMemory* made_ = nullptr;
  void (*destroy_)(const TenonMemory*) = nullptr;
  TenonMemory own_{};  // the allocator's table, as it is
  TenonMemory table_{};

  // Only for an allocator that keeps no books of its own.
  std::mutex mutex_;
  std::unordered_map<const void*, uint64_t> live_;
  TenonUsage usage_{};
};

}  // namespace tenon::kernel
