#include "cuda/gpu.hpp"

#include <dlpack/dlpack.h>

#include <map>
#include <mutex>
#include <tenon/call.hpp>

namespace tenon::cuda {
namespace {

using namespace cuda_driver;

constexpr uint64_t kPageBytes = uint64_t{2} << 20;
constexpr uint64_t kDriverAlignment = 256;
constexpr uint64_t kPitchAlignment = 512;
constexpr uint64_t kNone = 0;  // for flags and offsets

std::mutex mutex;
std::map<void*, void*> block_starts;

// Runs `work(driver, device)` for a C callback; a failure gives a value-initialised result.
template <typename Work>
auto on_gpu(const Work& work) noexcept {
  using Result = std::invoke_result_t<Work, const Driver&, int>;
  try {
    const Gpu& gpu = Gpu::open();
    const InContext entered(gpu);
    return work(gpu.driver, gpu.device);
  } catch (const std::exception&) {
    return Result();
  }
}

template <bool kIsPinned>
void* allocate(void* /*self*/, uint64_t bytes, uint64_t alignment) {
  return on_gpu([&](const Driver& driver, int /*device*/) -> void* {
    const uint64_t slack = alignment > kDriverAlignment ? alignment : 0;
    if (bytes > UINT64_MAX - slack) return nullptr;
    const size_t total = std::max<uint64_t>(bytes, 1) + slack;
    void* start = nullptr;
    if constexpr (kIsPinned) {
      driver.call(cuMemHostAlloc, &start, total, kNone);
    } else {
      driver.call(cuMemAlloc_v2, &start, total);
    }
    const uint64_t skipped = slack == 0 ? 0 : -reinterpret_cast<uintptr_t>(start) % alignment;
    char* const data = static_cast<char*>(start) + skipped;
    const std::lock_guard lock(mutex);
    block_starts[data] = start;
    return data;
  });
}

template <bool kIsPinned>
void release(void* /*self*/, void* data) {
  on_gpu([&](const Driver& driver, int /*device*/) {
    const std::lock_guard lock(mutex);
    const auto block = block_starts.extract(data);
    if (block) driver.call(kIsPinned ? cuMemFreeHost : cuMemFree_v2, block.mapped());
  });
}

// On a GPU that cannot map pages of our size this fails, and an allocator takes whole blocks.
void* reserve(void* /*self*/, uint64_t bytes) {
  return on_gpu([&](const Driver& driver, int device) -> void* {
    PageProperties properties;
    properties.location.id = device;
    size_t least = 0;
    driver.call(cuMemGetAllocationGranularity, &least, &properties, kLeastGranularity);
    if (least == 0 || kPageBytes % least != 0) return nullptr;
    void* start = nullptr;
    driver.call(cuMemAddressReserve, &start, bytes, kPageBytes, nullptr, kNone);
    return start;
  });
}

void unreserve(void* /*self*/, void* start, uint64_t bytes) {
  on_gpu(
      [&](const Driver& driver, int /*device*/) { driver.call(cuMemAddressFree, start, bytes); });
}

void unmap_pages(void* /*self*/, void* start, uint64_t bytes) {
  on_gpu([&](const Driver& driver, int /*device*/) {
    for (uint64_t done = 0; done < bytes; done += kPageBytes) {
      driver.status_of(cuMemUnmap, static_cast<char*>(start) + done, kPageBytes);
    }
  });
}

// The driver unmaps only whole mappings, so each page is one.
TenonStatus map_pages(void* self, void* start, uint64_t bytes) {
  uint64_t done = 0;
  const bool is_mapped = on_gpu([&](const Driver& driver, int device) {
    PageProperties properties;
    PageAccess access;
    properties.location.id = access.location.id = device;
    for (; done < bytes; done += kPageBytes) {
      uint64_t page = 0;
      driver.call(cuMemCreate, &page, kPageBytes, &properties, kNone);
      const int status = driver.status_of(cuMemMap, static_cast<char*>(start) + done, kPageBytes,
                                          kNone, page, kNone);
      driver.status_of(cuMemRelease, page);  // the mapping keeps it
      if (status != 0) return false;
    }
    return driver.status_of(cuMemSetAccess, start, bytes, &access, 1) == 0;
  });
  if (!is_mapped) unmap_pages(self, start, done);
  return is_mapped ? TENON_OK : TENON_BAD_INPUT;
}

// Without an event to show for it, the stream's work is waited for.
void* record(void* /*self*/, TenonStream stream) {
  return on_gpu([&](const Driver& driver, int /*device*/) -> void* {
    void* event = nullptr;
    if (driver.status_of(cuEventCreate, &event, kEventWithoutTiming) == 0) {
      if (driver.status_of(cuEventRecord, event, stream) == 0) return event;
      driver.status_of(cuEventDestroy_v2, event);
    }
    driver.call(cuCtxSynchronize);
    return nullptr;
  });
}

int call_on_event(Function<int(void*)> function, void* event) {
  return on_gpu(
      [&](const Driver& driver, int /*device*/) { return driver.status_of(function, event); });
}

template <bool kIsPinned>
constexpr TenonMemory memory_with(const TenonMemoryTraits* traits) {
  TenonMemory memory{};
  memory.size = sizeof memory;
  memory.allocate = allocate<kIsPinned>;
  memory.release = release<kIsPinned>;
  memory.traits = traits;
  return memory;
}

constexpr TenonPages kPages{sizeof(TenonPages), kPageBytes, reserve,
                            unreserve,          map_pages,  unmap_pages};
constexpr TenonEvents kEvents{
    sizeof(TenonEvents), record,
    [](void* /*self*/, void* event) -> int32_t {
      return call_on_event(cuEventQuery, event) != kNotReady;
    },
    [](void* /*self*/, void* event) { call_on_event(cuEventSynchronize, event); },
    [](void* /*self*/, void* event) { call_on_event(cuEventDestroy_v2, event); }};
constexpr TenonMemory kPinned = memory_with<true>(nullptr);
constexpr TenonMemoryTraits kTraits{
    sizeof(TenonMemoryTraits), kDLCUDA, kPitchAlignment, &kPages, &kEvents, &kPinned};
constexpr TenonMemory kMemory = memory_with<false>(&kTraits);

int device_for_rank(const Driver& driver, int64_t rank_on_host) {
  int count = 1;
  if (rank_on_host != 0) driver.call(cuDeviceGetCount, &count);
  int device = 0;
  driver.call(cuDeviceGet, &device, static_cast<int>(rank_on_host % std::max(count, 1)));
  return device;
}

const Gpu& only_gpu(int64_t rank_on_host) {
  static const Gpu* const kOnly = new Gpu(rank_on_host);
  return *kOnly;
}

}  // namespace

Gpu::Gpu(int64_t rank_on_host) : device(device_for_rank(driver, rank_on_host)) {
  driver.call(cuDevicePrimaryCtxRetain, &context, device);
}

const Gpu& Gpu::open() { return only_gpu(0); }

void Gpu::open_for_rank(int64_t rank_on_host) {
  const Gpu& gpu = only_gpu(rank_on_host);
  if (gpu.device == device_for_rank(gpu.driver, rank_on_host)) return;
  throw Error({},
              "tenon already uses another GPU than this rank's, and a process has only one: open "
              "the mesh first, or show each rank its own with CUDA_VISIBLE_DEVICES");
}

int Gpu::attribute(int which) const {
  int value = 0;
  driver.call(cuDeviceGetAttribute, &value, which, device);
  return value;
}

const TenonMemory* gpu_memory() { return &kMemory; }

}  // namespace tenon::cuda
