#include "cuda_dyn_shared/global_stores.hpp"

#include <fmt/core.h>

#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/pools.hpp>

#include <tenon/draft/search.hpp>

namespace tenon::cuda_dyn_shared {
namespace {

// Finds the stores that do not tell the threads along one axis apart.
class AxisWalk {
 public:
  AxisWalk(const Effects& effects, const gpu::Kernel& kernel, Node index)
      : effects_(effects), varying_{index}, telling_{index} {
    walk(kernel.body);
  }

  Nodes stores;

 private:
  [[nodiscard]] bool is_private(Node buffer) const {
    const Nodes owners = effects_.owners(buffer);
    return std::any_of(owners.begin(), owners.end(),
                       [&](Node owner) { return private_.contains(owner); });
  }

  // A value from common memory may be the same for any two threads. What a thread keeps for itself,
  // or gets from a plugin's kind, is not followed, and has the benefit of the doubt.
  [[nodiscard]] bool tells_apart(Node value) const {
    if (value.is<Load>()) return is_private(value[0]);
    if (telling_.contains(value) || value.kind() >= TENON_CORE_KIND_COUNT) return true;
    return std::any_of(value.begin(), value.end(), [&](Node part) { return tells_apart(part); });
  }

  // Any condition on the index may, except one that only cuts off the end of the grid.
  [[nodiscard]] bool may_pick_one(Node condition) const {
    if (condition.is<And>()) return may_pick_one(condition[0]) || may_pick_one(condition[1]);
    if (condition.is<Lt>() && !mentions(condition[1], varying_) &&
        !contains(condition, [](Node part) { return part.is<Load>(); })) {
      return mentions(condition, varying_) && condition[1].constant().value_or(2) <= 1;
    }
    return mentions(condition, varying_) || tells_apart(condition);
  }

  void walk(Node node) {
    if (node.category() == "expr" || node.is<Buffer>()) return;
    if (node.is<Allocate>() && !gpu::is_shared(analysis::scope_of(node[0])))
      private_.insert(node[0]);
    if (node.is<Let>()) {
      if (mentions(node[1], varying_)) varying_.insert(node[0]);
      if (tells_apart(node[1])) telling_.insert(node[0]);
    }
    if (node.is<For>() && may_pick_one(list({node[1], node[2]}))) {
      varying_.insert(node[0]);
      telling_.insert(node[0]);
    }
    if (node.is<If, While>() && may_pick_one(node[0])) return;
    // What is left past the end of the grid may be one thread.
    if (const If branch{node}; branch && mentions(branch.condition(), varying_))
      return walk(branch.then());
    if (node.is<Store>()) return judge(Store(node));
    for (const Node part : node) walk(part);
  }

  void judge(Store store) {
    if (!analysis::scope_of(store.buffer()[0]).starts_with("global") ||
        is_private(store.buffer()) || tells_apart(store.buffer()) ||
        tells_apart(list(store.indices()))) {
      return;
    }
    const Node previous = load(store.buffer(), store.indices());
    const bool updates = contains(store.value(), [&](Node part) { return equal(part, previous); });
    if (updates || mentions(store.value(), varying_)) stores.push_back(store);
  }

  const Effects& effects_;
  NodeSet varying_;  // variables that may differ along the axis
  NodeSet telling_;  // those of them that are not just loaded
  NodeSet private_;
};

}  // namespace

void warn_of_global_races(const Effects& effects, const gpu::Kernel& kernel) {
  if (contains(kernel.body, [](Node node) { return node.is<Return>(); }))
    return;  // it may pick one
  NodeSet told;
  for (size_t axis = kernel.axes.size(); axis-- > 0;) {
    if (analysis::Bounds().range(kernel.extent(axis)).hi <= 1) continue;
    for (const Node store : AxisWalk(effects, kernel, kernel.axes[axis].var()).stores) {
      if (!told.insert(store).second) continue;
      warn(store.location(),
           fmt::format("threads may race on '{}': those that differ in {} may store to one element",
                       label_of(store[0]), gpu::kThreadTags[axis]));
    }
  }
}

}  // namespace tenon::cuda_dyn_shared
