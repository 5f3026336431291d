// Run-time allocators over any device's raw memory.
#include <mutex>
#include <tenon/sdk.hpp>
#include <unordered_map>

namespace {

// Passes every request on to the device.
class Naive {
 public:
  explicit Naive(const TenonMemory& raw) : raw_(raw) {}

  void* allocate(uint64_t bytes, uint64_t alignment) {
    const std::lock_guard lock(mutex_);
    void* data = raw_.allocate(raw_.self, bytes, alignment);
    if (data == nullptr) return nullptr;
    sizes_[data] = bytes;
    used_ += bytes;
    return data;
  }

  void release(void* data) {
    const std::lock_guard lock(mutex_);
    const auto block = sizes_.extract(data);
    if (block.empty()) return;
    used_ -= block.mapped();
    raw_.release(raw_.self, data);
  }

  uint64_t used_bytes() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  const TenonMemory& raw_;
  std::mutex mutex_;
  std::unordered_map<void*, uint64_t> sizes_;
  uint64_t used_ = 0;
};

}  // namespace

TENON_PLUGIN(R"toml(
name = "allocators"
version = "0.1.0"
help = "Run-time allocators."

[allocator.naive]
help = "Passes every request on to the device."
)toml",
             tenon::allocator<Naive>("naive"));
