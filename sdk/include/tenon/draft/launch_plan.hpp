// The host's part of a program as data for manifest.json, which the device follows.
//
// An integer is a literal, or a list: ["extent", i], ["scalar", i], ["counter", depth], or a kind's
// name, its dtype and its operands. A step is a map with "launch", "for", "if" or "assert".
#pragma once

#include <tenon/device.h>

#include <functional>
#include <string>
#include <tenon/sdk.hpp>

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

Node describe_host(Func entry, const Workspace& workspace,
                   const std::function<std::string(Node)>& kernel_name);

struct HostValues {
  const TenonArguments& arguments;
  std::vector<int64_t> counters;

  [[nodiscard]] int64_t evaluate(Node integer) const;
};

}  // namespace tenon::gpu
