#include "driver/call_handle.hpp"

#include "failure.hpp"

namespace tenon::kernel {

CallHandle::CallHandle(ComponentCall& call) {
  static std::atomic<uintptr_t> serial_number = 0;
  const uintptr_t base = ++serial_number * kSlotCount;
  for (uintptr_t position = 1; position < kSlotCount; ++position) {
    Slot& slot = slots[position];
    uintptr_t free = 0;
    if (slot.value == 0 && slot.value.compare_exchange_strong(free, base + position)) {
      slot.call = &call;
      value_ = base + position;
      return;
    }
  }
  fail({}, "too many instances are open at once");
}

CallHandle::~CallHandle() { slots[value_ % kSlotCount].value = 0; }

}  // namespace tenon::kernel
