// Keeps freed blocks for later requests of the same rounded size. When the cache is full, the block
// that has waited longest goes back to the device.
#include <deque>
#include <list>
#include <unordered_map>

#include "allocators/strategy.hpp"

namespace tenon::allocators {
namespace {

class Pooled final : public Strategy {
 public:
  Pooled(Device& device, uint64_t unit, uint64_t cache_bytes)
      : device_(device), unit_(unit), cache_bytes_(cache_bytes) {}
  ~Pooled() override { shrink_to(0); }

  Block take(uint64_t bytes, uint64_t alignment) override {
    constexpr uint64_t kUsualAlignment = 256;  // so that a block suits most later requests
    bytes = round_up(bytes, unit_);
    if (const auto found = by_size_.find(bytes); found != by_size_.end()) {
      std::deque<Blocks::iterator>& same = found->second;
      const auto fits = std::find_if(same.rbegin(), same.rend(),
                                     [&](auto each) { return is_aligned(each->data, alignment); });
      if (fits != same.rend()) {
        const Block block = **fits;
        spare_.splice(spare_.end(), by_age_, *fits);
        same.erase(std::prev(fits.base()));
        cached_ -= bytes;
        return block;
      }
    }
    return {device_.allocate(bytes, std::max(alignment, std::min(unit_, kUsualAlignment))), bytes};
  }

  void give(const Block& block) override {
    if (block.bytes > cache_bytes_) return device_.release(block.data, block.bytes);
    shrink_to(cache_bytes_ - block.bytes);
    if (spare_.empty()) spare_.emplace_back();
    by_age_.splice(by_age_.end(), spare_, spare_.begin());
    by_age_.back() = block;
    by_size_[block.bytes].push_back(std::prev(by_age_.end()));
    cached_ += block.bytes;
  }

  void trim() override {
    shrink_to(0);
    by_size_.clear();
  }

 private:
  using Blocks = std::list<Block>;

  void shrink_to(uint64_t bytes) {
    for (; cached_ > bytes; by_age_.pop_front()) {
      const Block& oldest = by_age_.front();
      const auto same = by_size_.find(oldest.bytes);
      same->second.pop_front();
      if (same->second.empty()) by_size_.erase(same);
      device_.release(oldest.data, oldest.bytes);
      cached_ -= oldest.bytes;
    }
  }

  Device& device_;
  uint64_t unit_;
  uint64_t cache_bytes_;
  uint64_t cached_ = 0;
  Blocks by_age_;
  Blocks spare_;                                                        // nodes to use again
  std::unordered_map<uint64_t, std::deque<Blocks::iterator>> by_size_;  // each by age too
};

}  // namespace

std::unique_ptr<Strategy> make_pooled(Device& device, uint64_t unit, uint64_t cache_bytes) {
  return std::make_unique<Pooled>(device, unit, cache_bytes);
}

}  // namespace tenon::allocators
