// The heap API, and each weakness of TVM's allocators, by its number in docs/allocators.md.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "mock_device.hpp"

namespace tenon::test {
namespace {

using testing::HasSubstr;

constexpr DLDataType kFloat{kDLFloat, 32, 1};
constexpr uint64_t kMiB = 1 << 20;

std::string error_of(const std::function<void()>& work) {
  try {
    work();
    return "no error";
  } catch (const host::Failure& failure) {
    return failure.what();
  }
}

uintptr_t address(const TenonBuffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.data); }

TenonUsage after_growing_a_tensor(const host::Heap& heap) {
  TenonBuffer tensor = heap.allocate(8192);
  for (uint64_t step = 2; step <= 2048; ++step)
    heap.free(std::exchange(tensor, heap.allocate(step * 8192)));
  return heap.usage();
}

TEST(Weakness1, AGrowingTensorLeavesNoHoard) {
  MockDevice device(2 * kMiB);
  EXPECT_LE(after_growing_a_tensor(device.heap("best-fit")).peak_reserved_bytes, 3 * (16 * kMiB));
  EXPECT_LE(after_growing_a_tensor(device.heap("pooled", {"pooled.cache=16M"})).peak_reserved_bytes,
            3 * (16 * kMiB));
}

TEST(Weakness2, ACachedBlockMustBeAlignedToo) {
  MockDevice device(0);
  const host::Heap heap = device.heap("pooled");
  const TenonBuffer loose = heap.allocate(100, 8);
  ASSERT_NE(address(loose) % 4096, 0);
  heap.free(loose);
  EXPECT_EQ(address(heap.allocate(100, 4096)) % 4096, 0);
  EXPECT_EQ(heap.allocate(100, 8).data, loose.data);
}

TEST(Weakness3, FiguresAreSeparateAndClearSparesLiveBlocks) {
  MockDevice device(0);
  const host::Heap heap = device.heap("pooled");
  const TenonBuffer kept = heap.allocate(100);
  heap.free(heap.allocate(5000));
  const auto figures = [&] {
    const TenonUsage usage = heap.usage();
    return std::vector{usage.requested_bytes, usage.live_bytes, usage.reserved_bytes,
                       usage.peak_bytes};
  };
  EXPECT_THAT(figures(), testing::ElementsAre(100, 4096, 12288, 12288));
  heap.clear();
  EXPECT_THAT(figures(), testing::ElementsAre(100, 4096, 4096, 12288));
  EXPECT_TRUE(device.backed.covers(address(kept), 100));
}

TEST(Weakness4, OnlyItsOwnStreamReusesABlockAtOnce) {
  MockStream busy{1, 0};
  MockStream other;
  MockDevice device(4096);
  const host::Heap heap = device.heap("best-fit");
  const TenonBuffer first = heap.allocate(1000, 64, {}, &busy);
  heap.free(first, &busy);
  EXPECT_NE(heap.allocate(1000, 64, {}, &other).data, first.data);
  const TenonBuffer again = heap.allocate(1000, 64, {}, &busy);
  EXPECT_EQ(again.data, first.data);
  heap.free(again, &busy);
  EXPECT_EQ(busy.done, 0) << "nothing had to wait";
  busy.done = 1;
  EXPECT_EQ(heap.allocate(1000, 64, {}, &other).data, first.data);
}

TEST(Weakness5, BadFreesAndSizesAreErrors) {
  for (const char* type : {"naive", "pooled", "best-fit", "minimal"}) {
    MockDevice device(4096);
    const host::Heap heap = device.heap(type);
    const TenonBuffer buffer = heap.allocate(64);
    EXPECT_THAT(error_of([&] { heap.free({static_cast<char*>(buffer.data) + 8, 8, nullptr}); }),
                HasSubstr("not live"));
    EXPECT_THAT(error_of([&] { device.heap(type).free(buffer); }), HasSubstr("not live"));
    heap.free(buffer);
    EXPECT_THAT(error_of([&] { heap.free(buffer); }), HasSubstr("freed already"));
    EXPECT_THAT(error_of([&] { (void)heap.allocate(UINT64_MAX - 100); }), HasSubstr("overflows"));
    EXPECT_THAT(error_of([&] { (void)heap.empty({{int64_t{1} << 40, int64_t{1} << 40}, kFloat}); }),
                HasSubstr("overflows"));
    EXPECT_THAT(error_of([&] { (void)heap.allocate(8, 24); }), HasSubstr("not a power of two"));
    EXPECT_THAT(error_of([&] { (void)heap.empty({{1}, kFloat, "shared"}); }),
                HasSubstr("scope 'shared' is not allowed"));
    EXPECT_EQ(device.misuses, 0);
  }
}

TEST(Weakness6, TensorsAreCutAtCheckedOffsets) {
  MockDevice device(4096);
  const host::Storage storage = device.heap("best-fit").storage(1024, 512);
  EXPECT_EQ(storage.tensor(1000, {{6}, kFloat})->dl_tensor.byte_offset, 1000);
  EXPECT_THAT(error_of([&] { (void)storage.tensor(1004, {{6}, kFloat}); }), HasSubstr("past"));
  EXPECT_THAT(error_of([&] { (void)storage.tensor(-4, {{1}, kFloat}); }), HasSubstr("past"));
  EXPECT_THAT(error_of([&] { (void)storage.tensor(2, {{1}, kFloat}); }), HasSubstr("not aligned"));
  EXPECT_EQ(storage.tensor(0, {{2, 3}, kFloat, "global.pitched"})->dl_tensor.strides[0], 128);
  EXPECT_THAT(error_of([&] { (void)storage.tensor(0, {{3, 3}, kFloat, "global.pitched"}); }),
              HasSubstr("1536 bytes"));
}

TEST(Weakness7, ShapedRequestsUseThePoolToo) {
  MockDevice device(0);
  const host::Heap heap = device.heap("pooled");
  for (int round = 0; round < 5; ++round)
    heap.free(heap.allocate_for({{30, 7}, kFloat, "global.pitched"}));
  EXPECT_EQ(heap.usage().device_allocations, 1);
}

TEST(Heap, ACapFailsCleanlyAfterReleasingTheCache) {
  for (const std::string type : {"naive", "pooled", "best-fit"}) {
    const host::Heap heap(host::Context(), "host", type, {type + ".capacity=1M"});
    const TenonBuffer freed = heap.allocate(600'000);
    const TenonBuffer kept = heap.allocate(1000);
    heap.free(freed);
    const TenonBuffer larger = heap.allocate(900'000);
    EXPECT_THAT(error_of([&] { (void)heap.allocate(200'000); }), HasSubstr("out of memory"));
    heap.free(larger);
    heap.free(heap.allocate(200'000));
    heap.free(kept);
    EXPECT_LE(heap.usage().peak_reserved_bytes, kMiB);
  }
}

TEST(Heap, AContextHasOneForEachDeviceAndType) {
  const host::Context context;
  const TenonBuffer buffer = host::Heap(context, "host").allocate(10);
  EXPECT_EQ(host::Heap(context, "host").type(), "best-fit");
  EXPECT_EQ(host::Heap(context, "host", "naive").usage().requested_bytes, 0);
  EXPECT_EQ(host::Heap(context, "host", "best-fit").usage().requested_bytes, 10);
  host::Heap(context, "host").free(buffer);
}

TEST(Heap, ATensorKeepsItsAllocatorAliveAndFreesItself) {
  MockDevice device(4096);
  host::Tensor tensor = device.heap("best-fit").empty({{2, 3}, kFloat});
  EXPECT_EQ(tensor->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_TRUE(device.backed.covers(reinterpret_cast<uintptr_t>(tensor->dl_tensor.data), 24));
  tensor.reset();
  EXPECT_EQ(device.backed_bytes + device.open_objects, 0);
}

TEST(Scopes, APitchedViewAliasesItsBuffer) {
  const host::Heap heap(host::Context(), "host");
  const host::Layout image{{2, 3, 5}, kFloat, "global.pitched"};
  const TenonBuffer buffer = heap.allocate_for(image);
  auto pitched = heap.view(buffer, image);
  auto flat = heap.view(buffer, {{96}, kFloat});
  EXPECT_THAT(std::vector(pitched->strides, pitched->strides + 3), testing::ElementsAre(48, 16, 1));
  static_cast<float*>(pitched->data)[48 + 2 * 16 + 4] = 7;
  EXPECT_EQ(static_cast<float*>(flat->data)[84], 7);
  EXPECT_THAT(error_of([&] { (void)heap.view(buffer, {{97}, kFloat}); }), HasSubstr("past"));
  EXPECT_THAT(error_of([&] { heap.free(buffer); }), HasSubstr("still has views"));
  pitched = flat = nullptr;
  heap.free(buffer);
  EXPECT_THAT(error_of([&] { (void)heap.view(buffer, {{1}, kFloat}); }), HasSubstr("not live"));
}

int64_t locked_kib() {
  std::ifstream status("/proc/self/status");
  int64_t value = -1;
  for (std::string word; status >> word;) {
    if (word == "VmLck:") status >> value;
  }
  return value;
}

TEST(Scopes, PoolsAndPinnedMemoryHaveTheirOwnFigures) {
  const host::Heap heap(host::Context(), "host", "naive");
  const int64_t locked = locked_kib();
  const host::Tensor pooled = heap.empty({{10}, kFloat, "global.sram"});
  const host::Tensor pinned = heap.empty({{4096}, kFloat, "host.pinned"});
  static_cast<float*>(pinned->dl_tensor.data)[4095] = 1;
  EXPECT_EQ(heap.usage("global").requested_bytes, 0);
  EXPECT_EQ(heap.usage("global.sram").requested_bytes, 40);
  EXPECT_EQ(heap.usage().requested_bytes, 40 + 16384);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // they turn mlock off
  EXPECT_TRUE(locked < 0 || locked_kib() >= locked + 16);
#else
  static_cast<void>(locked);
#endif
  EXPECT_FALSE(MockDevice(0).heap("naive").allows_scope("host.pinned"));
}

TEST(Defaults, CanBeOverridden) {
  MockDevice device(0);
  const host::Heap heap = device.heap("textured");
  EXPECT_TRUE(heap.allows_scope("global.sram"));
  EXPECT_FALSE(heap.allows_scope("global.forbidden"));
  const TenonBuffer buffer = heap.allocate(64);
  EXPECT_EQ(heap.view(buffer, {{4}, kFloat})->data, static_cast<char*>(buffer.data) + 1);
  EXPECT_EQ(heap.usage().live_bytes, 1) << "the view was freed";
  heap.free(buffer);
}

}  // namespace
}  // namespace tenon::test
