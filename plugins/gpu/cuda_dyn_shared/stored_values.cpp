#include "cuda_dyn_shared/stored_values.hpp"

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/divergence.hpp>

namespace tenon::cuda_dyn_shared {
namespace {

// Takes a value apart into the integers by which it follows from the thread.
class Sources {
 public:
  Sources(const Site& site, const Flow& flow, Effects& effects)
      : flow_(flow), divergence_(flow.kernel, effects) {
    for (size_t axis = gpu::kFirstThreadAxis; axis < flow.kernel.axes.size(); ++axis)
      counters_.insert(flow.kernel.axes[axis].var());
    for (const size_t frame : site.frames) {
      if (const For loop{flow.frames[frame].construct}) counters_.insert(loop.var());
      is_out_of_step_ =
          is_out_of_step_ || (flow.frames[frame].is_loop() && !flow.frames[frame].is_uniform);
    }
    add(site.value);
  }

  Nodes integers;
  bool are_all = true;

 private:
  void add(Node value) {
    if (!seen_.insert(value).second || !(is_out_of_step_ || divergence_.varies(value))) return;
    if (value.is<Var>() && is_given(value)) return;
    if (is_computable(value)) return integers.push_back(value);
    if (const auto found = flow_.definitions.find(value); found != flow_.definitions.end())
      return add(found->second);
    if (value.is<Var, Call, CallExtern>() || value.kind() >= TENON_CORE_KIND_COUNT ||
        (value.is<Load>() && is_own(buffer_of(value)))) {
      are_all = false;
    }
    for (const Node part : value.operands(value.is<Load>() ? 1 : 0)) add(part);
  }

  // The same for all threads, all the time.
  [[nodiscard]] bool is_given(Node variable) const {
    return !counters_.contains(variable) && !flow_.definitions.contains(variable) &&
           !divergence_.varies(variable);
  }

  // Whether two threads may find different values at one index.
  [[nodiscard]] bool is_own(Buffer view) const {
    return is_out_of_step_ ||
           divergence_.varies(load(view, Nodes(view.shape().size(), integer(0))));
  }

  bool is_computable(Node value) {
    if (const auto known = computable_.find(value); known != computable_.end())
      return known->second;
    const auto definition = flow_.definitions.find(value);
    bool result = counters_.contains(value);
    if (definition != flow_.definitions.end()) {
      result = is_computable(definition->second);
    } else if (!value.is<Var, Load>() && value.kind() < TENON_CORE_KIND_COUNT) {
      result =
          (value.dtype().is_integer() || value.dtype().is_bool()) &&
          std::all_of(value.begin(), value.end(), [&](Node part) { return is_computable(part); });
    }
    return computable_[value] = result;
  }

  const Flow& flow_;
  gpu::Divergence divergence_;
  NodeSet counters_;
  bool is_out_of_step_ = false;  // threads may be in different iterations of a loop
  NodeSet seen_;
  std::unordered_map<Node, bool> computable_;
};

}  // namespace

Agreement agreement_at(size_t site, const Flow& flow, Effects& effects) {
  const Sources sources(flow.sites[site], flow, effects);
  if (!Footprints::follow_from_address(flow, site, sources.integers)) return Agreement::kNone;
  return sources.are_all ? Agreement::kSure : Agreement::kUnknown;
}

}  // namespace tenon::cuda_dyn_shared
