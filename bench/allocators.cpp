// Allocators on recorded traces: footprint on a counting device, and time per allocation and free
// through the heap API, beside glibc and mimalloc.
//
//   allocator_bench [--benchmark_* flags] TRACE.csv...
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <span>

#include "replay.hpp"

namespace {

using tenon::test::TraceStep;
using Steps = std::vector<TraceStep>;

// Each thread replays the whole trace. No memory is touched, on any side.
template <typename Allocate, typename Free>
void replay(benchmark::State& state, const Steps& steps, Allocate allocate, Free free) {
  std::vector<void*> blocks(steps.size() / 2);
  const auto once = [&] {
    for (const TraceStep& step : steps) {
      if (!step.allocates) {
        free(blocks[step.block]);
        continue;
      }
      blocks[step.block] = allocate(step.bytes);
      if (blocks[step.block] == nullptr) throw std::runtime_error("an allocation failed");
    }
  };
  once();
  for ([[maybe_unused]] auto iteration : state) once();
  const auto flags = benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert |
                     benchmark::Counter::kAvgThreads;
  state.counters["per_pair"] = benchmark::Counter(static_cast<double>(blocks.size()),
                                                  static_cast<benchmark::Counter::Flags>(flags));
}

template <typename Allocate, typename Free>
void add(const std::string& name, const Steps& steps, Allocate allocate, Free free) {
  const auto run = [=](benchmark::State& state) { replay(state, steps, allocate, free); };
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Threads(1)
      ->Threads(2)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void print_footprints(const std::string& name, const Steps& steps) {
  const auto best_fit = tenon::test::measure_footprint(steps, "best-fit");
  const auto planned = tenon::test::measure_planned(steps);
  fmt::print("{}: best-fit {:.4f} (mapped {:.4f}), planned {:.4f} (mapped {:.4f}), pooled {:.4f}\n",
             name, best_fit.high_water, best_fit.reserved, planned.high_water, planned.reserved,
             tenon::test::measure_footprint(steps, "pooled").reserved);
}

void run_all(std::span<char*> paths) {
  // Opened and not linked, since linking it would replace glibc's allocator too.
  void* const mimalloc = dlopen("libmimalloc.so.2", RTLD_NOW | RTLD_LOCAL);
  if (mimalloc == nullptr) throw std::runtime_error("install Debian's libmimalloc2.0");
  const auto mi_malloc = reinterpret_cast<void* (*)(size_t)>(dlsym(mimalloc, "mi_malloc"));
  const auto mi_free = reinterpret_cast<void (*)(void*)>(dlsym(mimalloc, "mi_free"));
  const tenon::host::Heap heap(tenon::host::Context(), "host", "best-fit");
  for (const std::filesystem::path path : paths) {
    const Steps steps = tenon::test::read_trace(path);
    const std::string name = path.stem();
    print_footprints(name, steps);
    add(
        name + "/tenon", steps, [&heap](size_t bytes) { return heap.allocate(bytes, 64).data; },
        [&heap](void* data) { heap.free({data, 0, nullptr}); });
    add(
        name + "/glibc", steps, [](size_t bytes) { return std::malloc(bytes); },
        [](void* data) { std::free(data); });
    add(name + "/mimalloc", steps, mi_malloc, mi_free);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace

int main(int count, char** words) {
  try {
    benchmark::Initialize(&count, words);
    run_all({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
