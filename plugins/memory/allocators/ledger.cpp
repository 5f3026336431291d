#include "allocators/ledger.hpp"

#include <bit>
#include <mutex>
#include <tenon/node.hpp>
#include <thread>

namespace tenon::allocators {
namespace {

size_t home_of(const void* data, size_t slots) {
  return reinterpret_cast<uintptr_t>(data) * 0x9E3779B97F4A7C15U >> (std::countl_zero(slots) + 1);
}

}  // namespace

// Waiting a while lets the holder go on with the books in its own cache.
void Ledger::Lock::contend() {
  constexpr int kYieldsBeforeSleep = 200;
  for (int tries = 0; is_held_.load(std::memory_order_relaxed) ||
                      is_held_.exchange(true, std::memory_order_acquire);
       ++tries) {
    tries < kYieldsBeforeSleep ? std::this_thread::yield()
                               : std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

Ledger::Ledger(const TenonMemory& raw,
               const std::function<std::unique_ptr<Strategy>(Device&)>& make_strategy)
    : device_(raw, option("capacity").constant().value_or(INT64_MAX)),
      strategy_(make_strategy(device_)),
      live_(64) {
  if (const std::string plan(option("plan").text()); !plan.empty())
    strategy_ = make_planned(std::move(strategy_), plan);
  if (const std::string path(option("trace").text()); !path.empty()) trace_.emplace(path);
}

Ledger::~Ledger() {
  for (const auto& [data, earlier] : inherited_) {
    device_.wait(earlier.event);
    device_.destroy(earlier.event);
  }
  collect(true);
  for (const Live& live : live_) {
    if (live.key != nullptr)
      strategy_->give({static_cast<char*>(const_cast<void*>(live.key)), live.bytes, live.tag});
  }
}

// Where it is, or else where it would go.
inline size_t Ledger::slot_of(const void* data) const {
  size_t slot = home_of(data, live_.size());
  while (live_[slot].key != nullptr && live_[slot].key != data)
    slot = (slot + 1) & (live_.size() - 1);
  return slot;
}

void Ledger::grow() {
  for (const Live& each : std::exchange(live_, std::vector<Live>(2 * live_.size()))) {
    if (each.key != nullptr) live_[slot_of(each.key)] = each;
  }
}

// Moves back whatever had to pass this slot on its way in.
inline void Ledger::forget(size_t slot) {
  const size_t mask = live_.size() - 1;
  for (size_t next = (slot + 1) & mask; live_[next].key != nullptr; next = (next + 1) & mask) {
    if (((next - home_of(live_[next].key, live_.size())) & mask) < ((next - slot) & mask)) continue;
    live_[slot] = live_[next];
    slot = next;
  }
  live_[slot].key = nullptr;
  --live_count_;
}

// Only blocks whose work is done reach the strategy, so merging them is always safe.
void Ledger::collect(bool waits) {
  for (Queue& queue : queues_) {
    for (; !queue.pending.empty(); queue.pending.pop_front()) {
      const Pending& oldest = queue.pending.front();
      if (waits) device_.wait(oldest.event);
      if (!waits && !device_.is_done(oldest.event)) break;
      device_.destroy(oldest.event);
      strategy_->give(oldest.block);
    }
  }
  std::erase_if(queues_, [](const Queue& queue) { return queue.pending.empty(); });
}

// A stream need not wait for its own earlier work.
Block Ledger::take_pending(uint64_t bytes, uint64_t alignment, TenonStream stream) {
  constexpr ptrdiff_t kMostTried = 32;
  constexpr uint64_t kPage = 4096;
  for (Queue& queue : queues_) {
    if (queue.stream != stream) continue;
    const auto last = queue.pending.rbegin() + std::min(kMostTried, std::ssize(queue.pending));
    const auto found = std::find_if(queue.pending.rbegin(), last, [&](const Pending& each) {
      return each.block.bytes >= bytes && each.block.bytes - bytes < std::max(bytes / 8, kPage) &&
             is_aligned(each.block.data, alignment);
    });
    if (found == last) break;
    const Block block = found->block;
    inherited_[block.data] = {stream, found->event};
    queue.pending.erase(std::prev(found.base()));
    return block;
  }
  return {};
}

void* Ledger::allocate(uint64_t bytes, uint64_t alignment, uint32_t /*dtype_hint*/,
                       TenonStream stream) {
  constexpr uint64_t kLargest = uint64_t{1} << 60;
  if (bytes > kLargest || alignment - 1 >= kLargest || (alignment & (alignment - 1)) != 0)
    return nullptr;
  const uint64_t needed = std::max<uint64_t>(bytes, 1);
  const std::lock_guard guard(lock_);
  Block block;
  if (!queues_.empty()) {
    collect(false);
    block = take_pending(needed, alignment, stream);
  }
  if (block.data == nullptr) block = strategy_->take(needed, alignment);
  if (block.data == nullptr) {
    collect(true);
    strategy_->trim();
    block = strategy_->take(needed, alignment);
    if (block.data == nullptr) return nullptr;
  }
  if (++live_count_ * 4 > live_.size()) grow();
  live_[slot_of(block.data)] = {
      block.data, bytes, block.bytes, block.tag,
      static_cast<uint32_t>(trace_ ? trace_->begin(needed, alignment) : 0)};
  usage_.requested_bytes += bytes;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.live_bytes += block.bytes);
  return block.data;
}

void Ledger::release_after_streams(const Block& block, TenonStream stream) {
  if (const auto earlier = inherited_.extract(block.data)) {
    // On the same stream, the new event covers the old one.
    if (earlier.mapped().stream != stream) device_.wait(earlier.mapped().event);
    device_.destroy(earlier.mapped().event);
  }
  void* const event = device_.record(stream);
  if (event == nullptr) return strategy_->give(block);
  const auto queue = std::find_if(queues_.begin(), queues_.end(),
                                  [&](const Queue& each) { return each.stream == stream; });
  (queue != queues_.end() ? *queue : queues_.emplace_back(Queue{stream, {}}))
      .pending.push_back({block, event});
}

bool Ledger::release(void* data, TenonStream stream) {
  const std::lock_guard guard(lock_);
  const size_t slot = slot_of(data);
  const Live live = live_[slot];
  if (live.key == nullptr) return false;
  forget(slot);
  usage_.requested_bytes -= live.requested;
  usage_.live_bytes -= live.bytes;
  if (trace_) trace_->end(live.trace_row);
  const Block block{static_cast<char*>(data), live.bytes, live.tag};
  stream == nullptr&& inherited_.empty() ? strategy_->give(block)
                                         : release_after_streams(block, stream);
  return true;
}

int64_t Ledger::size_of(const void* data) {
  const std::lock_guard guard(lock_);
  const Live& live = live_[slot_of(data)];
  return live.key != nullptr ? static_cast<int64_t>(live.requested) : -1;
}

TenonUsage Ledger::usage() {
  const std::lock_guard guard(lock_);
  usage_.reserved_bytes = device_.reserved_bytes;
  usage_.peak_reserved_bytes = device_.peak_reserved_bytes;
  usage_.device_allocations = device_.allocations;
  return usage_;
}

void Ledger::clear() {
  const std::lock_guard guard(lock_);
  collect(true);
  strategy_->trim();
}

}  // namespace tenon::allocators
