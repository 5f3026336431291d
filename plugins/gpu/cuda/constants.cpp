// The file is the planned constant pools, one after another.
#include "cuda/constants.hpp"

#include <tenon/analysis/pools.hpp>
#include <tenon/draft/launch_plan.hpp>
#include <tenon/draft/pool_image.hpp>
#include <tenon/draft/rounding.hpp>
#include <unordered_set>

namespace tenon::cuda {
namespace {

// Up to this in all, kernels keep their tables, and so need nothing but their arguments.
constexpr int64_t kMostBytesInKernels = int64_t{64} << 10;

// The compiler folds a scale or a short vector into its instructions, if it sees it.
constexpr int64_t kMostFoldedBytes = 64;

// What a fragment's load needs; vectors and cp.async need half of it.
constexpr int64_t kLeastAlignment = 32;

class ConstantMover {
 public:
  explicit ConstantMover(Node module) {
    for (const analysis::Pool& pool : analysis::planned_pools(module)) {
      if (!pool.is_constant) continue;
      starts_[pool.name] = round_up(bytes_, gpu::kAllocationAlignment);
      bytes_ = starts_[pool.name] + pool.bytes;
    }
  }

  Constants move(Node module) {
    if (bytes_ <= kMostBytesInKernels) return {module, {}, {}};
    const Node kernels_done = map_operands(module, [&](Node function) {
      return function.attr("attrs").attr("launch_param_tags") ? in_kernel(Func(function))
                                                              : function;
    });
    if (readers_.empty()) return {module, {}, {}};
    const Node all_done = rewrite(kernels_done, [&](Node node) {
      const bool reads = node.kind_name() == gpu::kLaunch && readers_.contains(node[0].text());
      return reads ? node.with_operand(1, with_pointer(node[1])) : node;
    });
    return {all_done, pointer_, pool_image(blobs_, bytes_)};
  }

 private:
  Node in_kernel(Func kernel) {
    const Buffer all = buffer_over(pointer_, "constants", list({integer(bytes_, kInt64)}), kUInt8);
    const Node body = rewrite(kernel.body(), [&](Node node) {
      const std::optional<int64_t> offset = offset_in_file(AllocateConst(node));
      if (!offset) return node;
      const Node contents = AllocateConst(node).contents();
      if (Node& kept = blobs_[*offset]; kept.text().size() < contents.text().size())
        kept = contents;
      readers_.insert(kernel.text());
      return Node(let(node[0], address_of(all, {integer(*offset, kInt64)})));
    });
    if (!readers_.contains(kernel.text())) return kernel;
    return kernel.with_operand(Func::Slot::body, body)
        .with_operand(Func::Slot::params, with_pointer(kernel.params()));
  }

  [[nodiscard]] std::optional<int64_t> offset_in_file(AllocateConst node) const {
    if (!node || analysis::constant_bytes(node) <= kMostFoldedBytes) return std::nullopt;
    const std::optional<analysis::Placement> place = analysis::placement_of(node);
    if (!place || place->offset % kLeastAlignment != 0) return std::nullopt;
    const auto start = starts_.find(std::string(place->pool));
    if (start == starts_.end()) return std::nullopt;
    return start->second + place->offset;
  }

  [[nodiscard]] Node with_pointer(Node items) const {
    Nodes all = items.operands();
    all.push_back(pointer_);
    return list(all);
  }

  Node pointer_ = var("constants", pointer_type(kUInt8, "global"));
  std::unordered_map<std::string, int64_t> starts_;  // of the pools
  int64_t bytes_ = 0;
  std::map<int64_t, Node> blobs_;
  std::unordered_set<std::string_view> readers_;
};

}  // namespace

Constants set_constants_apart(Node module) { return ConstantMover(module).move(module); }

}  // namespace tenon::cuda
