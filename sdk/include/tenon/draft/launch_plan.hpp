// The host's part of a program as data for manifest.json, which the device follows.
//
// An integer is a literal, or a list: ["extent", i], ["scalar", i], ["counter", depth], ["size",
// i], or a kind's name, its dtype and its operands. A pointer is ["tensor", i], or "workspace",
// "state" or "constants" with an offset. A step is a map with "launch", "cpu", "for", "if",
// "assert" or "size".
#pragma once

#include <tenon/device.h>

#include <functional>
#include <optional>
#include <string>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::gpu {

// The kinds that the pass split-kernels leaves in the place of a kernel, and of code for the CPU.
inline constexpr std::string_view kLaunch = "cuda.launch";
inline constexpr std::string_view kCallOnCpu = "cuda.call_on_cpu";

// What a launch parameter sets: 0 to 5 for an extent, or one of these.
inline constexpr int kSharedBytes = 6;
inline constexpr int kCooperative = 7;  // this and the next take no value
inline constexpr int kOverlapping = 8;
int meaning_of_tag(std::string_view tag);

inline constexpr int64_t kAllocationAlignment = 256;

// What an instance keeps from one call to the next: the persistent pools, one after another.
struct State {
  struct Piece {
    Node pointer;
    int64_t offset = 0;
    std::string_view initial;

    [[nodiscard]] bool is_uniform() const {
      return initial.find_first_not_of(initial.substr(0, 1)) == std::string_view::npos;
    }
  };

  std::vector<Piece> pieces;
  int64_t bytes = 0;
};

// The workspace holds the planned pools, then the entry's other global allocations one after
// another. A pointer that the entry derives from an array of bytes, as plan-symbolic has it do, has
// an offset too.
struct Workspace {
  explicit Workspace(Node module);

  // The integers and assertions that open the entry, and depend only on the tensors' extents.
  Nodes sizes;

  Substitution offsets;  // by pointer; they use only the entry's parameters and those integers
  Node bytes;
  State state;
};

// The plan: a map of "sizes", "workspace_bytes", "state", "steps", and the positions of the
// "outputs". `constants` is a pointer that launches may pass, and that the entry does not bind.
// `cpu_functions` are the funcs that the device can run on the CPU; a call of another is refused.
Node describe_host(Func entry, const Workspace& workspace,
                   const std::function<std::string(Node)>& kernel_name, Node constants = {},
                   const Nodes& cpu_functions = {});

// The bytes that a plan's state starts from; none if it has no state.
std::string initial_state(Node plan);

size_t bytes_of(const DLTensor& tensor);

// Where the device has put things, in numbers of its choice: addresses, or offsets in one buffer.
struct Addresses {
  std::vector<uint64_t> tensors;  // for each of the entry's parameters
  uint64_t workspace = 0;
  std::optional<uint64_t> state;
  std::optional<uint64_t> constants;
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

// One call of a func on the CPU. Its first arguments point to the tensors, on the GPU. The device
// copies them all to the CPU, and copies back those that are written.
struct CpuCall {
  struct Tensor {
    int64_t bytes = 0;
    bool is_written = false;
  };

  uint64_t function = 0;  // its position among `cpu_functions`
  std::vector<uint64_t> arguments;
  std::vector<Tensor> tensors;
};

struct HostValues {
  const TenonArguments& arguments;
  std::vector<int64_t> counters;
  std::vector<int64_t> sizes;

  // Call it first. It works out `sizes`, unless they are kept from a run with the same extents.
  int64_t workspace_bytes(Node plan);

  [[nodiscard]] int64_t evaluate(Node integer) const;

  // Takes the plan's loops and branches, checks its assertions, and skips launches with no threads.
  void follow(Node steps, const Addresses& addresses,
              const std::function<void(const Launch&)>& launch,
              const std::function<void(const CpuCall&)>& on_cpu = {});
};

}  // namespace tenon::gpu
