// The packer service against trying every offset, with each of its features and with all at once.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include <tenon/draft/packing.hpp>
#include "probe.hpp"

namespace tenon::test {
namespace {

using packing::PackItem;

enum Feature : unsigned { kAligned = 1, kPinned = 2, kGaps = 4, kWindows = 8, kConflicts = 16 };

struct Instance {
  std::vector<PackItem> items;
  packing::Conflicts conflicts;

  [[nodiscard]] bool collide(size_t a, int64_t at_a, size_t b, int64_t at_b) const {
    const auto overlap = [&](packing::Lifetime x, packing::Lifetime y) {
      return std::max(x.start, y.start) < std::min(x.stop, y.stop) &&
             std::max(at_a + x.free_below, at_b + y.free_below) <
                 std::min(at_a + items[a].bytes - x.free_above,
                          at_b + items[b].bytes - y.free_above);
    };
    bool found = std::count(conflicts.begin(), conflicts.end(), std::pair(a, b)) != 0 &&
                 overlap({0, 1}, {0, 1});
    for (const auto x : items[a].lifetimes) {
      for (const auto y : items[b].lifetimes) found = found || overlap(x, y);
    }
    return found;
  }

  bool fits(int64_t height, std::vector<int64_t>& offsets) const {
    const size_t next = offsets.size();
    if (next == items.size()) return true;
    for (int64_t at = 0; at + items[next].bytes <= height; at += items[next].alignment) {
      bool is_free = items[next].pin.value_or(at) == at;
      for (size_t other = 0; is_free && other < next; ++other)
        is_free = !collide(other, offsets[other], next, at);
      if (!is_free) continue;
      offsets.push_back(at);
      if (fits(height, offsets)) return true;
      offsets.pop_back();
    }
    return false;
  }

  [[nodiscard]] bool fits(int64_t height) const {
    std::vector<int64_t> offsets;
    return fits(height, offsets);
  }
};

Instance random_instance(unsigned seed, unsigned features) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const int64_t common_alignment = (features & kAligned) != 0 && below(3) == 0 ? 2 + below(3) : 0;
  Instance instance;
  for (size_t index = 0, count = 3 + below(4); index < count; ++index) {
    PackItem item{below(6), (features & kAligned) != 0 ? 1 + below(4) : 1, {}};
    if (common_alignment != 0) item.alignment = common_alignment;
    for (int64_t time = below(5), stop = time + 1 + below(4); time < stop; ++time) {
      if ((features & kGaps) != 0 && below(4) == 0) continue;
      const int64_t free = (features & kWindows) != 0 && below(2) == 0 ? below(item.bytes + 1) : 0;
      const int64_t free_below = below(free + 1);
      item.lifetimes.push_back({time, time + 1, free_below, free - free_below});
    }
    for (size_t other = 0; (features & kConflicts) != 0 && other < index; ++other) {
      if (below(3) == 0) instance.conflicts.emplace_back(other, index);
    }
    instance.items.push_back(item);
    const int64_t pin = below(5) * item.alignment;
    bool can_pin = (features & kPinned) != 0 && below(3) == 0;
    for (size_t other = 0; other < index; ++other) {
      can_pin = can_pin && !(instance.items[other].pin &&
                             instance.collide(other, *instance.items[other].pin, index, pin));
    }
    if (can_pin) instance.items.back().pin = pin;
  }
  return instance;
}

// Gives whether the heuristics alone would have been wrong or unsure.
bool check_instance(Instance instance, int64_t scale) {
  packing::PackOptions options{.conflicts = instance.conflicts};
  const packing::Packing best = packing::pack(instance.items, options);
  EXPECT_TRUE(instance.fits(best.height));
  EXPECT_FALSE(instance.fits(best.height - 1));
  EXPECT_EQ(best.lower_bound, best.height);
  options.capacity = best.height;
  EXPECT_EQ(packing::pack(instance.items, options).height, best.height);
  options.capacity = std::max<int64_t>(best.height - 1, 0);
  EXPECT_GE(packing::pack(instance.items, options).lower_bound, best.height);
  for (const char* algorithm :
       {"first_fit", "skyline", "greedy_by_size", "greedy_by_conflicts", "hill_climb"}) {
    EXPECT_GE(packing::pack(instance.items, {algorithm, {}, 0.01, instance.conflicts}).height,
              best.height);
  }
  const packing::Packing quick =
      packing::pack(instance.items, {.effort = 0, .conflicts = instance.conflicts});
  for (PackItem& item : instance.items) {
    item = {item.bytes * scale, item.alignment * scale, item.lifetimes,
            item.pin ? std::optional(*item.pin * scale) : std::nullopt};
    for (auto& life : item.lifetimes)
      life = {life.start, life.stop, life.free_below * scale, life.free_above * scale};
  }
  EXPECT_EQ(packing::pack(instance.items, {.conflicts = instance.conflicts}).height,
            best.height * scale);
  return quick.height != quick.lower_bound;
}

TEST(Packer, EqualsBruteForce) {
  const char* const asked = std::getenv("TENON_SEEDS");
  const unsigned seeds = asked != nullptr ? std::stoi(asked) : 3200;
  unsigned searched = 0;
  const auto check_all = [&](Node module) {
    for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      searched += check_instance(random_instance(seed, seed % 32), (int64_t{1} << 40) + 1) ? 1 : 0;
    }
    return module;
  };
  EXPECT_EQ(run_as_pass(check_all), "");
  EXPECT_GT(searched, seeds / 10) << "too few instances needed the exact search";
}

}  // namespace
}  // namespace tenon::test
