#include <tenon/draft/divergence.hpp>

#include <algorithm>
#include <tenon/analysis/pools.hpp>

namespace tenon::gpu {

Divergence::Divergence(const Kernel& kernel, Effects& effects) : effects_(effects) {
  for (size_t axis = kFirstThreadAxis; axis < kernel.axes.size(); ++axis) {
    if (kernel.extent(axis).constant() != 1) varying_.insert(kernel.axes[axis].var());
  }
  for (size_t before = SIZE_MAX; before != varying_.size() + written_.size();) {
    before = varying_.size() + written_.size();
    spread(kernel.body, false);
  }
}

bool Divergence::varies(Node value) const {
  return contains(value, [&](Node node) {
    if (node.is<Call, CallExtern>() || node.kind() >= TENON_CORE_KIND_COUNT) return true;
    if (!node.is<Load>()) return varying_.contains(node);
    const Nodes owners = effects_.owners(node[0]);
    return std::any_of(owners.begin(), owners.end(),
                       [&](Node each) { return written_.contains(each); });
  });
}

bool Divergence::splits(Node construct) const {
  return construct.is<For>() ? varies(construct[1]) || varies(construct[2]) : varies(construct[0]);
}

void Divergence::spread(Node node, bool is_split) {
  if (node.is<For, If, While>()) is_split = is_split || splits(node);
  if (node.is<For>() ? is_split : node.is<Let>() && varies(node[1])) varying_.insert(node[0]);
  effects_.direct(node, [&](Node owner, Access access) {
    // Without a race, all threads find one value at one place in shared memory.
    if ((access & kWrite) == 0 || is_shared(analysis::scope_of(owner))) return;
    if (is_split || varies(node)) written_.insert(owner);
  });
  if (node.is<Buffer>()) return;
  for (const Node part : node) spread(part, is_split);
}

}  // namespace tenon::gpu
