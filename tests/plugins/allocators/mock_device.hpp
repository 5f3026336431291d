// A device that has addresses but no memory. It counts, checks how it is used, has streams whose
// work ends only when told to, and fails on request.
#pragma once

#include <cstdlib>
#include <functional>
#include <map>
#include <tenon/heap.hpp>
#include <utility>

namespace tenon::test {

// Disjoint ranges of addresses.
class Ranges {
 public:
  [[nodiscard]] bool overlaps(uintptr_t start, uint64_t bytes) const {
    const auto above = ends_.lower_bound(start + bytes);
    return above != ends_.begin() && std::prev(above)->second > start;
  }

  [[nodiscard]] bool covers(uintptr_t start, uint64_t bytes) const {
    auto range = ends_.upper_bound(start);
    if (range == ends_.begin()) return false;
    uintptr_t reached = start;
    for (--range; range != ends_.end() && range->first <= reached && reached < start + bytes;
         ++range) {
      reached = std::max(reached, range->second);
    }
    return reached >= start + bytes;
  }

  void add(uintptr_t start, uint64_t bytes) { ends_[start] = start + bytes; }

  void remove(uintptr_t start, uint64_t bytes) {
    for (const uintptr_t cut : {start, start + bytes}) {
      const auto above = ends_.lower_bound(cut);
      if (above != ends_.begin() && std::prev(above)->second > cut)
        ends_[cut] = std::exchange(std::prev(above)->second, cut);
    }
    ends_.erase(ends_.lower_bound(start), ends_.lower_bound(start + bytes));
  }

 private:
  std::map<uintptr_t, uintptr_t> ends_;
};

struct MockStream {
  uint64_t queued = 0;
  uint64_t done = 0;
};

// NOLINTBEGIN(performance-no-int-to-ptr)
class MockDevice {
 public:
  static constexpr uintptr_t kRangeStart = uintptr_t{1} << 44;

  // With no pages, it has no virtual memory.
  explicit MockDevice(uint64_t page_bytes) {
    pages_.page_bytes = page_bytes;
    traits_.pages = page_bytes != 0 ? &pages_ : nullptr;
    memory_.size = sizeof(memory_);
    memory_.self = this;
    memory_.traits = &traits_;
    memory_.allocate = [](void* self, uint64_t bytes, uint64_t alignment) -> void* {
      MockDevice& device = of(self);
      // Never aligned better than it was asked to.
      const uintptr_t start =
          (device.next_ + 2 * alignment) / (2 * alignment) * (2 * alignment) + alignment;
      if (!device.take(start, bytes)) return nullptr;
      device.next_ = start + bytes;
      device.sizes_[start] = bytes;
      return reinterpret_cast<void*>(start);
    };
    memory_.release = [](void* self, void* data) {
      const auto block = of(self).sizes_.extract(reinterpret_cast<uintptr_t>(data));
      block ? of(self).give(block.key(), block.mapped()) : static_cast<void>(++of(self).misuses);
    };
  }

  host::Heap heap(const std::string& type, const host::Strings& settings = {}) {
    setenv("TENON_MOCK_MEMORY", std::to_string(reinterpret_cast<uintptr_t>(&memory_)).c_str(), 1);
    return {host::Context({MOCK_FOLDER}), "mock", type, settings};
  }

  std::function<bool()> fails = [] { return false; };
  std::function<void(uintptr_t, uint64_t)> on_give = [](uintptr_t, uint64_t) {};
  Ranges backed;
  uint64_t backed_bytes = 0;
  int64_t calls = 0;
  int64_t misuses = 0;
  int64_t open_objects = 0;  // events and reservations

 private:
  struct Event {
    MockStream* stream;
    uint64_t position;
  };

  static MockDevice& of(void* self) { return *static_cast<MockDevice*>(self); }
  static Event& event_of(void* event) { return *static_cast<Event*>(event); }

  bool take(uintptr_t start, uint64_t bytes) {
    ++calls;
    if (fails()) return false;
    misuses += backed.overlaps(start, bytes) ? 1 : 0;
    backed.add(start, bytes);
    backed_bytes += bytes;
    return true;
  }

  void give(uintptr_t start, uint64_t bytes) {
    on_give(start, bytes);
    misuses += backed.covers(start, bytes) ? 0 : 1;
    backed.remove(start, bytes);
    backed_bytes -= bytes;
  }

  TenonPages pages_{
      sizeof(TenonPages),
      0,
      [](void* self, uint64_t bytes) {
        ++of(self).open_objects;
        return reinterpret_cast<void*>(
            std::exchange(of(self).next_range_, of(self).next_range_ + bytes));
      },
      [](void* self, void*, uint64_t) { --of(self).open_objects; },
      [](void* self, void* start, uint64_t bytes) -> TenonStatus {
        of(self).misuses +=
            (reinterpret_cast<uintptr_t>(start) | bytes) % of(self).pages_.page_bytes != 0 ? 1 : 0;
        return of(self).take(reinterpret_cast<uintptr_t>(start), bytes) ? TENON_OK
                                                                        : TENON_BAD_INPUT;
      },
      [](void* self, void* start, uint64_t bytes) {
        of(self).give(reinterpret_cast<uintptr_t>(start), bytes);
      }};
  TenonEvents events_{sizeof(TenonEvents),
                      [](void* self, TenonStream stream) -> void* {
                        ++of(self).open_objects;
                        return new Event{static_cast<MockStream*>(stream),
                                         static_cast<MockStream*>(stream)->queued};
                      },
                      [](void*, void* event) -> int32_t {
                        return event_of(event).stream->done >= event_of(event).position;
                      },
                      [](void*, void* event) {
                        const auto [stream, position] = event_of(event);
                        stream->done = std::max(stream->done, position);
                      },
                      [](void* self, void* event) {
                        --of(self).open_objects;
                        delete &event_of(event);
                      }};
  TenonMemoryTraits traits_{sizeof(TenonMemoryTraits), kDLCUDA, 512, nullptr, &events_, nullptr};
  TenonMemory memory_{};
  std::map<uintptr_t, uint64_t> sizes_;
  uintptr_t next_ = uintptr_t{1} << 50;
  uintptr_t next_range_ = kRangeStart;
};
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace tenon::test
