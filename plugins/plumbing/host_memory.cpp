#include "plumbing/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace tenon::plumbing {
namespace {

constexpr uint64_t kAddressSpace = uint64_t{1} << 48;

void* allocate(void* /*self*/, uint64_t bytes, uint64_t alignment) {
  void* data = nullptr;
  const bool failed =
      bytes > kAddressSpace || posix_memalign(&data, std::max<uint64_t>(alignment, sizeof(void*)),
                                              std::max<uint64_t>(bytes, 1)) != 0;
  return failed ? nullptr : data;
}

// With no access, pages count against no limit but that on addresses.
void* map_empty(void* start, uint64_t bytes) {
  void* const mapped =
      mmap(start, bytes, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | (start != nullptr ? MAP_FIXED : 0), -1, 0);
  return mapped != MAP_FAILED ? mapped : nullptr;
}

struct Mapping {
  void* start;
  uint64_t bytes;
};

// Whole pages of their own, since locks do not nest. The mapping is noted just before the data.
void* allocate_pinned(void* /*self*/, uint64_t bytes, uint64_t alignment) {
  if (bytes > kAddressSpace || alignment > kAddressSpace) return nullptr;
  alignment = std::max<uint64_t>(alignment, sizeof(Mapping));
  const uint64_t size = bytes + alignment;
  void* const start = map_empty(nullptr, size);
  if (start == nullptr) return nullptr;
  if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0 || mlock(start, size) != 0) {
    munmap(start, size);
    return nullptr;
  }
  void* const data =
      static_cast<char*>(start) + alignment - reinterpret_cast<uintptr_t>(start) % alignment;
  static_cast<Mapping*>(data)[-1] = {start, size};
  return data;
}

void release_pinned(void* /*self*/, void* data) {
  const Mapping mapping = static_cast<Mapping*>(data)[-1];
  munmap(mapping.start, mapping.bytes);
}

TenonMemory memory_of(decltype(allocate)* take, decltype(release_pinned)* give,
                      const TenonMemoryTraits* traits) {
  TenonMemory memory{};
  memory.size = sizeof(memory);
  memory.allocate = take;
  memory.release = give;
  memory.traits = traits;
  return memory;
}

}  // namespace

const TenonMemory* host_memory() {
  static const TenonPages kPages{
      sizeof(TenonPages),
      static_cast<uint64_t>(sysconf(_SC_PAGESIZE)),
      [](void*, uint64_t bytes) { return map_empty(nullptr, bytes); },
      [](void*, void* start, uint64_t bytes) { munmap(start, bytes); },
      [](void*, void* start, uint64_t bytes) -> TenonStatus {
        return mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0 ? TENON_OK : TENON_BAD_INPUT;
      },
      [](void*, void* start, uint64_t bytes) { map_empty(start, bytes); }};
  static const TenonMemory kPinned = memory_of(allocate_pinned, release_pinned, nullptr);
  static const TenonMemoryTraits kTraits{
      sizeof(TenonMemoryTraits), 0, 0, &kPages, nullptr, &kPinned};
  static const TenonMemory kMemory =
      memory_of(allocate, [](void*, void* data) { std::free(data); }, &kTraits);
  return &kMemory;
}

}  // namespace tenon::plumbing
