// The `TenonCall*` that a plugin holds. It is a number, not an address, so that one that is null,
// made up or kept past its end can be told from a live one.
#pragma once

#include <tenon/plugin.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace tenon::kernel {

struct ComponentCall;

// Stands for a call while it lives. No two ever have the same value.
class CallHandle {
 public:
  explicit CallHandle(ComponentCall& call);
  CallHandle(const CallHandle&) = delete;
  CallHandle& operator=(const CallHandle&) = delete;
  ~CallHandle();

  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced.
  [[nodiscard]] TenonCall* get() const { return reinterpret_cast<TenonCall*>(value_); }

  // Null unless the call is alive. It takes no lock, since every look at a node comes this way.
  static ComponentCall* find(const TenonCall* handle) {
    const auto value = reinterpret_cast<uintptr_t>(handle);
    const Slot& slot = slots[value % kSlotCount];
    return slot.value.load(std::memory_order_acquire) == value ? slot.call : nullptr;
  }

 private:
  static constexpr uintptr_t kSlotCount = 1 << 18;

  struct Slot {
    std::atomic<uintptr_t> value;  // 0 while it is free
    ComponentCall* call;
  };

  // The first stays empty, so that a null handle finds nothing.
  static inline std::array<Slot, kSlotCount> slots;

  uintptr_t value_ = 0;  // a serial number, and then the position of the slot
};

}  // namespace tenon::kernel
