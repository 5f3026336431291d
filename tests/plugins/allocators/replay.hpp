// A recorded trace as a list of steps, and its footprint in an allocator on the mock device.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "mock_device.hpp"

namespace tenon::test {

struct TraceStep {
  int64_t time;
  bool allocates;
  size_t block;
  uint64_t bytes;

  friend auto operator<=>(const TraceStep&, const TraceStep&) = default;
};

// From "id,lower,upper,size".
inline std::vector<TraceStep> read_trace(const std::string& path) {
  std::ifstream file(path);
  std::vector<TraceStep> steps;
  std::string skipped;
  std::getline(file, skipped);
  int64_t lower = 0;
  int64_t upper = 0;
  uint64_t bytes = 0;
  for (char comma = 0;
       std::getline(file, skipped, ',') && file >> lower >> comma >> upper >> comma >> bytes;) {
    const size_t block = steps.size() / 2;
    steps.insert(steps.end(), {{lower, true, block, bytes}, {upper, false, block, bytes}});
  }
  if (steps.empty()) throw std::runtime_error("cannot read the trace " + path);
  std::sort(steps.begin(), steps.end());
  return steps;
}

// Over the trace's peak of live bytes.
struct Footprint {
  double high_water;  // the highest address used; only where one range holds everything
  double reserved;
};

// As PyTorch asks for memory, on a device that maps as CUDA does.
inline Footprint measure_footprint(const std::vector<TraceStep>& steps, const std::string& type,
                                   const host::Strings& settings = {}) {
  MockDevice device(uint64_t{2} << 20);
  const host::Heap heap = device.heap(type, settings);
  std::vector<TenonBuffer> buffers(steps.size() / 2);
  uint64_t live = 0;
  uint64_t peak = 1;
  uint64_t top = 0;
  for (const TraceStep& step : steps) {
    live = step.allocates ? live + step.bytes : live - step.bytes;
    peak = std::max(peak, live);
    if (!step.allocates) {
      heap.free(buffers[step.block]);
      continue;
    }
    buffers[step.block] = heap.allocate(step.bytes, 256);
    top = std::max(top, reinterpret_cast<uintptr_t>(buffers[step.block].data) + step.bytes -
                            MockDevice::kRangeStart);
  }
  const auto over_peak = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(peak);
  };
  return {over_peak(top), over_peak(heap.usage().peak_reserved_bytes)};
}

// Records the trace through the allocator, packs that, and replays with the plan.
inline Footprint measure_planned(const std::vector<TraceStep>& steps) {
  std::string folder = std::filesystem::temp_directory_path() / "tenon-plan-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make a folder");
  measure_footprint(steps, "best-fit", {"best-fit.trace=" + folder + "/trace.csv"});
  host::Context()
      .compile({.input = folder + "/trace.csv", .settings = {"plan-pools.effort=0.1"}})
      .save(folder);
  const Footprint footprint =
      measure_footprint(steps, "best-fit", {"best-fit.plan=" + folder + "/plan.csv"});
  std::filesystem::remove_all(folder);
  return footprint;
}

}  // namespace tenon::test
