// Passes each request on to the device.
#include <mutex>
#include <tenon/sdk.hpp>
#include <unordered_map>

namespace {

using namespace tenon;

// Its books are kept apart, since the host may not be able to touch the device's memory.
class Counting {
 public:
  explicit Counting(const TenonMemory& raw) : raw_(raw) {}
  Counting(const Counting&) = delete;
  Counting& operator=(const Counting&) = delete;
  ~Counting() {
    for (const auto& [data, bytes] : live_) raw_.release(raw_.self, data);
  }

  void* allocate(uint64_t bytes, uint64_t alignment) {
    const std::lock_guard lock(mutex_);
    void* const data = raw_.allocate(raw_.self, bytes, alignment);
    if (data != nullptr) used_ += live_[data] = bytes;
    return data;
  }

  void release(void* data) {
    const std::lock_guard lock(mutex_);
    used_ -= live_.extract(data).mapped();
    raw_.release(raw_.self, data);
  }

  uint64_t used_bytes() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  const TenonMemory& raw_;
  std::mutex mutex_;
  std::unordered_map<void*, uint64_t> live_;
  uint64_t used_ = 0;
};

}  // namespace

TENON_PLUGIN(R"(
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one allocator.'

[allocator.PLUGIN_NAME]
help = 'Passes each request on to the device.'
)",
             allocator<Counting>("PLUGIN_NAME"));
