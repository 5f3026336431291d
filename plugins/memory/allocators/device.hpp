// A device's raw memory, counted and held to a cap.
#pragma once

#include <tenon/allocator.h>

#include <algorithm>
#include <tenon/abi.hpp>

namespace tenon::allocators {

class Device {
 public:
  Device(const TenonMemory& raw, uint64_t capacity)
      : raw_(completed(&raw)), traits_(completed(raw_.traits)), capacity_(capacity) {}

  char* allocate(uint64_t bytes, uint64_t alignment) {
    void* const data = may_take(bytes) ? raw_.allocate(raw_.self, bytes, alignment) : nullptr;
    if (data != nullptr) count(bytes);
    return static_cast<char*>(data);
  }

  void release(char* data, uint64_t bytes) {
    raw_.release(raw_.self, data);
    reserved_bytes -= bytes;
  }

  // 0 if the device has no virtual memory.
  [[nodiscard]] uint64_t page_bytes() const {
    return traits_.pages != nullptr ? traits_.pages->page_bytes : 0;
  }
  [[nodiscard]] char* reserve(uint64_t bytes) const {
    return static_cast<char*>(traits_.pages->reserve(raw_.self, bytes));
  }
  void unreserve(char* start, uint64_t bytes) const {
    traits_.pages->unreserve(raw_.self, start, bytes);
  }

  bool map(char* start, uint64_t bytes) {
    const bool is_mapped =
        may_take(bytes) && traits_.pages->map(raw_.self, start, bytes) == TENON_OK;
    if (is_mapped) count(bytes);
    return is_mapped;
  }

  void unmap(char* start, uint64_t bytes) {
    traits_.pages->unmap(raw_.self, start, bytes);
    reserved_bytes -= bytes;
  }

  // Null if the stream has nothing pending.
  void* record(TenonStream stream) const {
    return stream != nullptr && traits_.events != nullptr
               ? traits_.events->record(raw_.self, stream)
               : nullptr;
  }
  bool is_done(void* event) const { return traits_.events->is_done(raw_.self, event) != 0; }
  void wait(void* event) const { traits_.events->wait(raw_.self, event); }
  void destroy(void* event) const { traits_.events->destroy(raw_.self, event); }

  uint64_t reserved_bytes = 0;
  uint64_t peak_reserved_bytes = 0;
  uint64_t allocations = 0;

 private:
  [[nodiscard]] bool may_take(uint64_t bytes) const { return bytes <= capacity_ - reserved_bytes; }

  void count(uint64_t bytes) {
    peak_reserved_bytes = std::max(peak_reserved_bytes, reserved_bytes += bytes);
    ++allocations;
  }

  TenonMemory raw_;
  TenonMemoryTraits traits_;
  uint64_t capacity_;
};

}  // namespace tenon::allocators
