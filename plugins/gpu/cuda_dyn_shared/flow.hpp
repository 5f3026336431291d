// A kernel as a graph of steps: where it touches shared memory, and where a barrier could stand.
// A plugin's kind is seen through its expansion. Steps and sites are numbered in program order.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include <tenon/analysis/bounds.hpp>
#include <tenon/effects.hpp>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::cuda_dyn_shared {

struct Storage {
  Allocate allocation;
  Node bytes;  // an int64 that is known at launch
  int64_t alignment = 1;
  size_t depth = 0;      // frames around its allocation
  bool escapes = false;  // its address goes where it cannot be followed
};

// A loop, or one arm of a branch.
struct Frame {
  Node construct;
  bool holds = true;           // which arm
  bool is_uniform = true;      // all threads of a block enter it together
  analysis::Interval counter;  // of a `for`
  size_t first_step = 0;
  size_t last_step = 0;

  [[nodiscard]] bool is_loop() const { return !construct.is<If>(); }
};

// Each lane of `index` touches `bytes` bytes at base + index * bytes.
struct Site {
  size_t storage = 0;
  Node base;  // none if it may be anywhere in the storage
  Node index;
  int64_t bytes = 0;
  bool writes = false;
  bool is_async = false;
  bool is_collective = false;  // part of a warp's action, in which any lane may do it
  TenonLocation where{};
  size_t step = 0;
  std::vector<size_t> frames;  // outermost first
  Node value;                  // of a store that is written as one
};

struct Edge {
  size_t to = 0;
  std::optional<size_t> repeats;  // the uniform loop whose next iteration this starts
};

struct Step {
  enum class Kind : uint8_t { kWork, kBarrier, kGap, kCommit, kWait };

  Kind kind = Kind::kWork;
  int64_t groups_left = 0;
  std::vector<size_t> sites;
  std::vector<Edge> next;
};

// A place for a barrier. `position` counts the places in the kernel's sequences.
struct Gap {
  size_t step = 0;
  size_t position = 0;
  size_t loop_depth = 0;
};

struct Flow {
  Flow(Effects& effects, Func host, const gpu::Kernel& of);

  gpu::Kernel kernel;
  std::vector<Storage> storages;
  std::vector<Frame> frames;
  std::vector<Site> sites;
  std::vector<Step> steps;
  std::vector<Gap> gaps;
  Substitution definitions;  // of the integers that `let`s bind
  bool has_warp_barrier = false;
};

// The kernel's body with a barrier at each of these positions.
Node with_barriers(Node body, const std::vector<size_t>& positions);

}  // namespace tenon::cuda_dyn_shared
