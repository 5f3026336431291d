// A device whose memory is the test's own, and an allocator with only the three functions it needs.
#include <tenon/device.h>

#include <atomic>
#include <cstdlib>
#include <tenon/sdk.hpp>

namespace {

// It counts blocks as one byte each, and would free twice if it were asked to.
struct Minimal {
  explicit Minimal(const TenonMemory& memory) : raw(memory) {}

  void* allocate(uint64_t bytes, uint64_t alignment) {
    void* const data = raw.allocate(raw.self, std::max<uint64_t>(bytes, 1), alignment);
    blocks += data != nullptr ? 1 : 0;
    return data;
  }
  void release(void* data) {
    raw.release(raw.self, data);
    --blocks;
  }
  uint64_t used_bytes() { return blocks; }

  const TenonMemory& raw;
  std::atomic<uint64_t> blocks = 0;
};

// A view is one byte further on, as if it were a texture's handle.
struct Textured : Minimal {
  using Minimal::Minimal;

  static bool allows_scope(std::string_view scope) { return scope != "global.forbidden"; }
  void* create_view(void* data, std::span<const int64_t> /*shape*/, tenon::DType /*dtype*/,
                    std::string_view /*scope*/) {
    blocks += 100;
    return static_cast<char*>(data) + 1;
  }
  void free_view(void* /*view*/) { blocks -= 100; }
};

tenon::Component mock_device() {
  static thread_local TenonDevice table;
  const char* const address = std::getenv("TENON_MOCK_MEMORY");
  table.size = sizeof(table);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  table.raw_memory = reinterpret_cast<const TenonMemory*>(
      address != nullptr ? std::strtoull(address, nullptr, 10) : 0);
  return {TENON_DEVICE, "mock", &table};
}

}  // namespace

TENON_PLUGIN(R"(
name = "mock"
[device.mock]
[allocator.minimal]
[allocator.textured]
)",
             mock_device(), tenon::allocator<Minimal>("minimal"),
             tenon::allocator<Textured>("textured"));
