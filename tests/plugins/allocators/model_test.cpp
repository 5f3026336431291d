// Each allocator against a model of what must hold, on random work, real traces and many threads.
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <thread>

#include "replay.hpp"

namespace tenon::test {
namespace {

class Workload {
 public:
  Workload(unsigned seed, const std::string& type, const host::Strings& settings)
      : random_(seed), device_(seed % 2 == 0 ? 4096 : 0), heap_(device_.heap(type, settings)) {
    device_.fails = [this] { return random_() % 25 == 0; };
    device_.on_give = [this](uintptr_t start, uint64_t bytes) {
      EXPECT_FALSE(live_ranges_.overlaps(start, bytes)) << "a live block went back to the device";
      expect_idle(start, bytes, nullptr);
    };
  }

  void run() {
    for (int step = 0; step < 600 && !testing::Test::HasFailure(); ++step) {
      const unsigned choice = random_() % 100;
      MockStream* const stream =
          random_() % 3 == 0 ? nullptr : &streams_[random_() % streams_.size()];
      if (choice < 48) allocate(stream);
      if (choice >= 48 && choice < 90 && !live_.empty()) free(random_() % live_.size(), stream);
      if (choice >= 90 && choice < 99 && stream != nullptr)
        stream->done += (stream->queued - stream->done + 1) / 2;
      if (choice == 99) heap_->clear();
      EXPECT_EQ(heap_->usage().requested_bytes, requested_);
    }
    while (!live_.empty()) free(0, nullptr);
    heap_->clear();
    EXPECT_EQ(device_.backed_bytes, 0);
    heap_.reset();
    EXPECT_EQ(device_.open_objects, 0);
    EXPECT_EQ(device_.misuses, 0);
  }

  [[nodiscard]] uint64_t peak_backed() const { return peak_backed_; }

 private:
  struct Use {
    uintptr_t start;
    uint64_t bytes;
    MockStream* stream;
    uint64_t position;
  };

  void expect_idle(uintptr_t start, uint64_t bytes, const MockStream* but_for) {
    std::erase_if(uses_, [](const Use& use) { return use.stream->done >= use.position; });
    for (const Use& use : uses_) {
      EXPECT_TRUE(use.stream == but_for || use.start >= start + bytes ||
                  start >= use.start + use.bytes)
          << "memory was reused before its stream allows";
    }
  }

  void allocate(MockStream* stream) {
    const uint64_t bytes =
        random_() % 3 == 0 ? 1000 * (random_() % 4) : random_() % (uint64_t{2} << random_() % 20);
    const uint64_t alignment = uint64_t{1} << random_() % 14;
    try {
      live_.push_back(heap_->allocate(bytes, alignment, {}, stream));
    } catch (const host::Failure& failure) {
      EXPECT_EQ(failure.status(), TENON_BAD_INPUT);
      return;
    }
    const auto start = reinterpret_cast<uintptr_t>(live_.back().data);
    const uint64_t held = std::max<uint64_t>(bytes, 1);
    EXPECT_EQ(start % alignment, 0);
    EXPECT_FALSE(live_ranges_.overlaps(start, held));
    EXPECT_TRUE(device_.backed.covers(start, held));
    expect_idle(start, held, stream);
    live_ranges_.add(start, held);
    requested_ += bytes;
    peak_backed_ = std::max(peak_backed_, device_.backed_bytes);
  }

  void free(size_t index, MockStream* stream) {
    const TenonBuffer buffer = live_[index];
    const Use use{reinterpret_cast<uintptr_t>(buffer.data), std::max<uint64_t>(buffer.bytes, 1),
                  stream, stream != nullptr ? ++stream->queued : 0};
    live_.erase(live_.begin() + static_cast<ptrdiff_t>(index));
    live_ranges_.remove(use.start, use.bytes);
    if (stream != nullptr) uses_.push_back(use);
    requested_ -= buffer.bytes;
    heap_->free(buffer, stream);
    if (random_() % 10 == 0) {
      EXPECT_THROW(heap_->free(buffer), host::Failure);
    }
  }

  std::mt19937 random_;
  std::array<MockStream, 3> streams_{};
  std::vector<TenonBuffer> live_;
  Ranges live_ranges_;
  std::vector<Use> uses_;
  uint64_t requested_ = 0;
  uint64_t peak_backed_ = 0;
  MockDevice device_;
  std::optional<host::Heap> heap_;
};

class EachAllocator : public testing::TestWithParam<std::string> {};

TEST_P(EachAllocator, NeverOverlapsLeaksOrReusesTooEarly) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool is_capped = seed % 3 == 0 && GetParam() != "minimal";
    Workload workload(seed, GetParam(),
                      is_capped ? host::Strings{GetParam() + ".capacity=2M"} : host::Strings{});
    workload.run();
    EXPECT_TRUE(!is_capped || workload.peak_backed() <= 2 << 20);
  }
}

TEST_P(EachAllocator, ServesEightThreads) {
  const host::Heap heap(host::Context({MOCK_FOLDER}), "host", GetParam());
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (char mark = 0; mark < 8; ++mark) {
      threads.emplace_back([&heap, mark] {
        std::mt19937 random(mark);
        std::array<host::Tensor, 8> tensors;
        for (int step = 0; step < 1500; ++step) {
          host::Tensor& tensor = tensors[random() % tensors.size()];
          if (tensor) {
            const char* const bytes = static_cast<char*>(tensor->dl_tensor.data);
            ASSERT_EQ(std::count(bytes, bytes + tensor->dl_tensor.shape[0], mark),
                      tensor->dl_tensor.shape[0]);
          }
          tensor = heap.empty({{static_cast<int64_t>(random() % 5000)},
                               {kDLInt, 8, 1},
                               step % 4 == 0 ? "global.side" : ""});
          std::memset(tensor->dl_tensor.data, mark, tensor->dl_tensor.shape[0]);
          if (step % 200 == 0) heap.clear();
        }
      });
    }
  }
  EXPECT_EQ(heap.usage().live_bytes, 0);
}

INSTANTIATE_TEST_SUITE_P(, EachAllocator,
                         testing::Values("naive", "pooled", "best-fit", "minimal"));

TEST(Planned, IsSafeWhateverTheWorkloadDoes) {
  const std::string folder = testing::TempDir() + "tenon-planned-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  Workload(0, "best-fit", {"best-fit.trace=" + folder + "/trace.csv"}).run();
  host::Context()
      .compile({.input = folder + "/trace.csv", .settings = {"plan-pools.effort=0"}})
      .save(folder);
  for (unsigned seed = 0; seed < 30 && !HasFailure(); ++seed) {
    const std::string type = seed % 3 == 0 ? "best-fit" : "pooled";
    Workload(seed, type, {std::string(type).append(".plan=").append(folder).append("/plan.csv")})
        .run();
  }
  std::filesystem::remove_all(folder);
}

TEST(Traces, StayCloseToTheirPeak) {
  const char* const data = std::getenv("TENON_DATA");
  if (data == nullptr || *data == '\0') GTEST_SKIP() << "TENON_DATA is not set";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(std::string(data) + "/traces")) {
    if (entry.path().extension() != ".csv") continue;
    const std::vector<TraceStep> steps = read_trace(entry.path());
    EXPECT_LE(measure_footprint(steps, "best-fit").high_water, 1.025) << entry.path();
    EXPECT_LE(measure_planned(steps).high_water, 1.007) << entry.path();
    ++count;
  }
  EXPECT_GE(count, 9);
}

}  // namespace
}  // namespace tenon::test
