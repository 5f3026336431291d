// What all three allocators share: the lock, the live blocks, the figures, and the rules of
// streams.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "allocators/strategy.hpp"
#include "allocators/trace.hpp"

namespace tenon::allocators {

class Ledger {
 public:
  // Reads the options `capacity`, `plan` and `trace`.
  Ledger(const TenonMemory& raw,
         const std::function<std::unique_ptr<Strategy>(Device&)>& make_strategy);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  // As TenonStreamMemory describes them.
  void* allocate(uint64_t bytes, uint64_t alignment, uint32_t dtype_hint = 0,
                 TenonStream stream = nullptr);
  bool release(void* data, TenonStream stream = nullptr);
  int64_t size_of(const void* data);
  TenonUsage usage();

  uint64_t used_bytes() { return usage().live_bytes; }
  void clear();

 private:
  // It is held for nanoseconds, except while the device is called, so sleeping rarely pays.
  class Lock {
   public:
    void lock() {
      if (is_held_.exchange(true, std::memory_order_acquire)) contend();
    }
    void unlock() { is_held_.store(false, std::memory_order_release); }

   private:
    void contend();

    std::atomic<bool> is_held_ = false;
  };

  // A freed block that work on a stream may still use until the event is done.
  struct Pending {
    Block block;
    void* event;
  };

  struct Queue {
    TenonStream stream;
    std::deque<Pending> pending;  // in the stream's order
  };

  struct Live {
    const void* key = nullptr;
    uint64_t requested = 0;
    uint64_t bytes = 0;
    uint32_t tag = 0;
    uint32_t trace_row = 0;
  };

  // An earlier owner's work on a block that its stream took again.
  struct Inherited {
    TenonStream stream;
    void* event;
  };

  size_t slot_of(const void* data) const;
  void grow();
  void forget(size_t slot);
  Block take_pending(uint64_t bytes, uint64_t alignment, TenonStream stream);
  void collect(bool waits);
  void release_after_streams(const Block& block, TenonStream stream);

  Lock lock_;
  Device device_;
  std::unique_ptr<Strategy> strategy_;
  std::optional<Trace> trace_;
  std::vector<Live> live_;  // a hash table with linear probing, at most a quarter full
  size_t live_count_ = 0;
  std::vector<Queue> queues_;
  std::unordered_map<const void*, Inherited> inherited_;
  TenonUsage usage_{};
};

}  // namespace tenon::allocators
