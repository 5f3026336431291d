// The host's part of a program as data for manifest.json, which the device follows.
//
// An integer is a literal, or a list: ["extent", i], ["scalar", i], ["counter", depth], or a kind's
// name, its dtype and its operands. A step is a map with "launch", "for", "if" or "assert".
#pragma once

#include <tenon/device.h>

#include <functional>
#include <string>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::gpu {

// The kind that the pass split-kernels leaves in the place of each kernel.
inline constexpr std::string_view kLaunch = "cuda.launch";

// What a launch parameter sets: 0 to 5 for an extent, or one of these.
inline constexpr int kSharedBytes = 6;
inline constexpr int kCooperative = 7;  // this and the next take no value
inline constexpr int kOverlapping = 8;
int meaning_of_tag(std::string_view tag);

// The workspace holds the planned pools, then the entry's other global allocations one after
// another.
struct Workspace {
  explicit Workspace(Node module);

  Substitution offsets;  // by pointer; they use only the entry's parameters
  Node bytes;
};

// The plan: a map of "workspace_bytes", "steps", and the positions of the "outputs".
Node describe_host(Func entry, const Workspace& workspace,
                   const std::function<std::string(Node)>& kernel_name);

size_t bytes_of(const DLTensor& tensor);

// Where the device has put things, in numbers of its choice: addresses, or offsets in one buffer.
struct Addresses {
  std::vector<uint64_t> tensors;  // for each of the entry's parameters
  uint64_t workspace = 0;
};

// One launch of a kernel. No extent is below 1.
struct Launch {
  Node step;
  std::string_view kernel;
  LaunchExtents extents{1, 1, 1, 1, 1, 1};
  int64_t shared_bytes = 0;
  bool is_cooperative = false;
  std::vector<uint64_t> arguments;  // a scalar is in the low bytes of its cell
};

struct HostValues {
  const TenonArguments& arguments;
  std::vector<int64_t> counters;

  [[nodiscard]] int64_t evaluate(Node integer) const;

  // Takes the plan's loops and branches, checks its assertions, and skips launches with no threads.
  void follow(Node steps, const Addresses& addresses,
              const std::function<void(const Launch&)>& launch);
};

}  // namespace tenon::gpu
