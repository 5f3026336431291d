// GPU kernels: their one canonical form, and the primitives that GPU kinds are defined by.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <tenon/draft/search.hpp>
#include <tenon/sdk.hpp>

namespace tenon::gpu {

inline constexpr std::array<std::string_view, 6> kThreadTags{
    "blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y", "threadIdx.z"};
inline constexpr size_t kFirstThreadAxis = 3;
inline constexpr int kWarpSize = 32;
inline constexpr int kLargestBlock = 1024;

using LaunchExtents = std::array<int64_t, kThreadTags.size()>;
inline constexpr LaunchExtents kCudaLimits{INT32_MAX, 65535, 65535, 1024, 1024, 64};
// An AMD GPU's differ from one to the next, and are left to its runtime.
inline constexpr LaunchExtents kHipLimits{INT32_MAX, INT32_MAX, INT32_MAX, 1024, 1024, 1024};

// Throws if an axis, or a block as a whole, is larger than a GPU launches.
void check_launch(const LaunchExtents& extents, const LaunchExtents& limits = kCudaLimits);

// The interpreter's manifest describes these kinds.
namespace simt {
inline constexpr std::string_view kLane = "simt.lane";
inline constexpr std::string_view kActive = "simt.active";
inline constexpr std::string_view kExchange = "simt.exchange";
inline constexpr std::string_view kAligned = "simt.aligned";
inline constexpr std::string_view kCopy = "simt.copy_async";
inline constexpr std::string_view kCommit = "simt.commit";
inline constexpr std::string_view kWait = "simt.wait";
}  // namespace simt

// Cross-thread reductions are made of these kinds of the cuda and tvmscript plugins.
inline constexpr std::string_view kAllreduce = "cuda.allreduce";
inline constexpr std::string_view kShuffleXor = "cuda.shuffle_xor";
inline constexpr std::string_view kReducer = "script.reducer";

// A chain of `launch_thread`s, one for each axis in use, around a body that has none.
struct Kernel {
  explicit Kernel(Node outermost);

  [[nodiscard]] Node with_body(Node statements) const;
  [[nodiscard]] Node extent(size_t axis) const;  // 1 if the axis is not in use

  Node root;
  std::array<LaunchThread, kThreadTags.size()> axes;
  Node body;
};

// Brings every kernel to that form. Extents then depend only on what is bound outside the kernel,
// virtual threads are loops, and storage that only kernels can have is allocated inside them.
Func gather_kernels(Func function);

// Part of gathering: a block whose reduce axis is bound to threads becomes an allreduce.
Node lower_reduce_axes(Node kernel);

// Turns each allreduce into shuffles and shared memory. Unless it is `fenced`, a later pass must
// place the barriers that let that memory be used again. Without shuffles all goes through shared
// memory, so all of a block's threads must reach each allreduce.
Node lower_allreduce(const Kernel& kernel, bool fenced, bool has_shuffles = true);

// Replaces each gathered kernel in a module, a function or a statement.
Node map_kernels(Node code, const std::function<Node(const Kernel&)>& change);

// An expression of what is bound outside the kernel that is never below `value`; none if there is
// no such bound.
Node launch_time_bound(Node value, Node kernel);

inline bool is_shared(std::string_view scope) {
  return scope == "shared" || scope.starts_with("shared.");
}

inline bool is_block_barrier(Node statement) {
  return statement.is<StorageSync>() && is_shared(statement[0].text());
}

// A pass may leave the barriers of its kernels to `merge-shared`. Till then the module says so, and
// no device runs it.
inline constexpr std::string_view kLacksBarriersKey = "gpu.lacks_barriers";

inline bool lacks_barriers(Node module) {
  return bool(module.attr("attrs").attr(kLacksBarriersKey));
}

inline Node marked_as_lacking_barriers(Node module, bool lacks) {
  if (lacks == lacks_barriers(module)) return module;
  const Node before = module.attr("attrs") ? module.attr("attrs") : map({});
  const Node attrs = before.with_attr(kLacksBarriersKey, lacks ? boolean(true) : Node());
  return module.with_attr("attrs", equal(attrs, map({})) ? Node() : attrs);
}

// What a GPU needs the address of this load or store to be a multiple of.
int64_t access_alignment(Node access);

// The indices base, base + 1, ... in a form that is accessed lane by lane, and so needs no more
// alignment than one element.
Node lane_by_lane_indices(Node base, int lanes);

}  // namespace tenon::gpu
