#include "cuda_schedule/side_by_side.hpp"

#include <algorithm>

namespace tenon::cuda_schedule {
namespace {

// All blocks take the registers and the shared memory of the greediest, and the code grows.
constexpr size_t kMostSideBySide = 4;
constexpr int64_t kMostBlocksPerMultiprocessor = 2;

using Kernels = std::vector<gpu::Kernel>;

bool is_small(const gpu::Kernel& kernel, const Host& host) {
  const int64_t multiprocessors = host.card.value_or(gpu::Card()).multiprocessors;
  return kernel.extent(0).constant().value_or(0) <= kMostBlocksPerMultiprocessor * multiprocessors;
}

bool have_equal_blocks(const gpu::Kernel& a, const gpu::Kernel& b) {
  for (size_t axis = 1; axis < gpu::kThreadTags.size(); ++axis) {
    if (bool(a.axes[axis]) != bool(b.axes[axis]) || !equal(a.extent(axis), b.extent(axis)))
      return false;
  }
  return a.extent(0).dtype() == b.extent(0).dtype();
}

bool are_independent(const gpu::Kernel& a, const gpu::Kernel& b, Host& host) {
  const Effects::Touched mine = host.effects.of(a.root);
  return std::ranges::none_of(host.effects.of(b.root), [&](const auto& theirs) {
    const auto shared = mine.find(theirs.first);
    return shared != mine.end() && ((shared->second | theirs.second) & kWrite) != 0;
  });
}

bool may_join(const Kernels& group, const gpu::Kernel& next, Host& host) {
  return group.size() < kMostSideBySide && is_small(next, host) &&
         std::ranges::all_of(
             group,
             [&](const gpu::Kernel& each) {
               return is_small(each, host) && have_equal_blocks(each, next) &&
                      are_independent(each, next, host);
             });
}

Node in_one_launch(const Kernels& group) {
  const gpu::Kernel& first = group.front();
  if (group.size() == 1) return first.root;
  const Node block = var("block", first.extent(0).dtype());
  Nodes ends{integer(0, block.dtype())};
  for (const gpu::Kernel& each : group) ends.push_back(each.extent(0) + ends.back());
  Node body;
  for (size_t index = group.size(); index-- > 0;) {
    const gpu::Kernel& kernel = group[index];
    Substitution indices{{kernel.axes[0].var(), block - ends[index]}};
    for (size_t axis = 1; axis < kernel.axes.size(); ++axis) {
      if (kernel.axes[axis]) indices[kernel.axes[axis].var()] = first.axes[axis].var();
    }
    const Node own = substitute(kernel.body, indices);
    body = body ? if_then(binary<Lt>(block, ends[index + 1]), own, body) : own;
  }
  const LaunchThread outermost(first.with_body(seq({body})));
  return launch(block, ends.back(), "blockIdx.x", outermost.body());
}

}  // namespace

Node side_by_side(Node statements, Host& host) {
  host.effects.note_aliases(statements);
  Nodes done;
  Kernels group;
  const auto flush = [&] {
    if (!group.empty()) done.push_back(in_one_launch(std::exchange(group, {})));
  };
  for (const Node statement : statements) {
    if (statement.is<LaunchThread>()) {
      const gpu::Kernel kernel(statement);
      if (!may_join(group, kernel, host)) flush();
      group.push_back(kernel);
      continue;
    }
    if (!statement.is<Allocate, DeclBuffer>()) flush();
    done.push_back(statement);
  }
  flush();
  return seq(done);
}

}  // namespace tenon::cuda_schedule
