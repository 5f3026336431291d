#include <tenon/draft/gpu_kernels.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/draft/cpu_code.hpp>
#include <unordered_set>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/schedule_hints.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::gpu {

using namespace analysis;

namespace {

std::string_view tag_of(Node node) {
  const bool is_bound = node.is<LaunchThread>() || For(node).mode().text() == "thread_binding";
  return is_bound ? node.attr("thread").text() : "";
}

size_t axis_of(Node node) {
  return std::find(kThreadTags.begin(), kThreadTags.end(), tag_of(node)) - kThreadTags.begin();
}

bool is_launch(Node node) { return axis_of(node) < kThreadTags.size(); }

Node start_of(Node launch) { return launch.is<For>() ? launch[1] : integer(0, launch[1].dtype()); }
Node extent_of(Node launch) { return launch.is<For>() ? launch[2] - launch[1] : launch[1]; }
Node body_of(Node launch) { return launch[launch.size() - 1]; }

Node without_virtual_threads(Node node) {
  if (node.category() == "expr" || node.is<Buffer>()) return node;
  node = map_operands(node, without_virtual_threads);
  const std::string_view tag = tag_of(node);
  if (tag.empty() || is_launch(node)) return node;
  const At at(node.location());
  if (!tag.starts_with("vthread") && tag != "cthread") {
    throw Error(fmt::format("'{}' is not a thread: use blockIdx, threadIdx or vthread", tag));
  }
  const Node loop =
      for_loop(node[0], start_of(node), start_of(node) + extent_of(node), body_of(node));
  if (extent_of(node).constant() == 1) return loop;
  return hints::with(loop, hints::kVirtualThreads, boolean(true));
}

// Threads would race for the result, where the loops that they replace took turns.
void refuse_reduce_axes(Node kernel) {
  NodeSet threads;
  visit(kernel, [&](Node node) {
    if (is_launch(node) && extent_of(node).constant() != 1) threads.insert(node[0]);
    if (!node.is<Let, Axis>() || !mentions(node[node.size() - 1], threads)) return;
    threads.insert(node[0]);
    if (Axis(node).role().text() != "reduce") return;
    throw Error(node.location(), "a reduce axis can be bound only to threadIdx, and only directly");
  });
}

// Both counters would be the one hardware index, where the loops gave every pair of values.
void refuse_rebinding(Node outer) {
  visit(body_of(outer), [&](Node inner) {
    if (tag_of(inner) != tag_of(outer)) return inner.category() != "expr";
    const auto extent = extent_of(inner).constant();
    if (extent.value_or(1) == 1 || extent_of(outer).constant().value_or(1) == 1 ||
        extent == extent_of(outer).constant() || !mentions(body_of(inner), {outer[0]})) {
      return true;
    }
    throw Error(
        inner.location(),
        fmt::format("'{}' and '{}' are both {}, with different extents, and are used together",
                    outer[0].text(), inner[0].text(), tag_of(outer)));
  });
}

class Gatherer {
 public:
  Node gather(Node kernel) {
    kernel = lower_reduce_axes(kernel);
    refuse_reduce_axes(kernel);
    visit(kernel, [&](Node node) {
      if (is_launch(node)) note(node, kernel);
      return node.category() != "expr";
    });
    Node result = unbound(kernel);
    for (const size_t axis : {3, 4, 5, 0, 1, 2}) {
      if (!indices_[axis]) continue;
      const At at(locations_[axis]);
      result = make(LaunchThread::kKind, {indices_[axis], extents_[axis], result},
                    {{"thread", str(kThreadTags[axis])}});
    }
    return result;
  }

 private:
  void note(Node launch, Node kernel) {
    const At at(launch.location());
    refuse_rebinding(launch);
    const size_t axis = axis_of(launch);
    Node extent = launch_time_bound(extent_of(launch), kernel);
    if (!extent) throw Error("this extent must be known when the kernel is launched");
    Node& largest = extents_[axis];
    if (!largest) {
      indices_[axis] = start_of(launch).constant() == 0 ? launch[0] : var("index", extent.dtype());
      locations_[axis] = launch.location();
      largest = extent;
    } else if (extent = cast(largest.dtype(), extent); extent.is<Int>() && largest.is<Int>()) {
      if (extent.integer() > largest.integer()) largest = extent;
    } else if (!equal(extent, largest)) {
      largest = binary<Max>(largest, extent);
    }
  }

  Node unbound(Node node) {
    if (node.category() == "expr" || node.is<Buffer>()) return node;
    node = map_operands(node, [&](Node part) { return unbound(part); });
    if (!is_launch(node)) return node;
    const At at(node.location());
    const size_t axis = axis_of(node);
    const Node index = cast(node[0].dtype(), indices_[axis]);
    Node body = body_of(node);
    if (node[0] != index) body = seq({let(node[0], start_of(node) + index), body});
    const bool is_whole = equal(cast(extents_[axis].dtype(), extent_of(node)), extents_[axis]);
    return is_whole ? body : if_then(binary<Lt>(index, extent_of(node)), body);
  }

  std::array<Node, kThreadTags.size()> indices_;
  std::array<Node, kThreadTags.size()> extents_;
  std::array<TenonLocation, kThreadTags.size()> locations_{};
};

// Finds the storage of threads and blocks that is declared outside the kernels, and moves it in.
class Sinker {
 public:
  explicit Sinker(Func function) {
    NodeSet on_host;
    visit(function.body(), [&](Node node) {
      if (node.is<Load, Store>()) on_host.insert(data_of(node));
      if (is_on_cpu(node)) visit(node, [&](Node part) { on_host.insert(part); });
      return !is_launch(node);
    });
    NodeSet pointers;
    visit(function.body(), [&](Node node) {
      const bool is_storage = node.is<Allocate>() && !scope_of(node[0]).starts_with("global") &&
                              !on_host.contains(node[0]) && !initial_state(node);
      if (is_storage || (node.is<DeclBuffer, MatchBuffer, Let>() && mentions(node, pointers))) {
        pointers.insert(node[0].is<Buffer>() ? data_of(node) : node[0]);
        moved_.push_back(node);
      }
      return !is_launch(node);
    });
  }

  Node operator()(Node node) {
    if (is_launch(node)) return filled(Kernel(Gatherer().gather(node)));
    if (node.category() == "expr" || node.is<Buffer>()) return node;
    if (node.is<Seq, List>()) {
      Nodes kept = node.operands();
      std::erase_if(kept,
                    [&](Node each) { return std::count(moved_.begin(), moved_.end(), each); });
      node = node.with_operands(kept);
    }
    return map_operands(node, *this);
  }

 private:
  Node filled(const Kernel& kernel) {
    Node body = kernel.body;
    for (auto each = moved_.rbegin(); each != moved_.rend(); ++each) {
      const Node bound = (*each)[0];
      if (mentions(body, {bound, each->is<MatchBuffer>() ? bound[0] : bound})) {
        body = seq({*each, body});
      }
    }
    return body == kernel.body ? kernel.root : clone(kernel.with_body(body));
  }

  Nodes moved_;
};

}  // namespace

Kernel::Kernel(Node outermost) : root(outermost), body(seq({outermost})) {
  while (body.size() == 1 && body[0].is<LaunchThread>() && is_launch(body[0])) {
    axes[axis_of(body[0])] = LaunchThread(body[0]);
    body = body_of(body[0]);
  }
}

Node Kernel::with_body(Node statements) const {
  Nodes chain;
  for (Node launch = root; chain.empty() || body_of(chain.back()) != body;
       launch = body_of(launch)[0]) {
    chain.push_back(launch);
  }
  for (; !chain.empty(); chain.pop_back()) {
    statements = chain.back().with_operand(LaunchThread::Slot::body, seq({statements}));
  }
  return statements;
}

Node Kernel::extent(size_t axis) const { return axes[axis] ? axes[axis].extent() : integer(1); }

void check_launch(const LaunchExtents& extents, const LaunchExtents& limits) {
  int64_t threads = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] > limits[axis]) {
      throw Error(fmt::format("a launch may have {} along {}, not {}", limits[axis],
                              kThreadTags[axis], extents[axis]));
    }
    if (axis >= kFirstThreadAxis) threads *= std::max<int64_t>(extents[axis], 0);
  }
  if (threads > kLargestBlock)
    throw Error(fmt::format("a block may have {} threads, not {}", kLargestBlock, threads));
}

Func gather_kernels(Func function) {
  bool has_threads = false;
  visit(function.body(), [&](Node node) {
    has_threads = has_threads || !tag_of(node).empty();
    return node.category() != "expr";
  });
  if (!has_threads) return function;
  function =
      Func(function.with_operand(Func::Slot::body, without_virtual_threads(function.body())));
  return Func(function.with_operand(Func::Slot::body, Sinker(function)(function.body())));
}

Node map_kernels(Node code, const std::function<Node(const Kernel&)>& change) {
  if (code.category() == "expr" || code.is<Buffer, Graph>()) return code;
  const At at(code.location());
  if (code.is<LaunchThread>()) return change(Kernel(code));
  return map_operands(code, [&](Node part) { return map_kernels(part, change); });
}

Node launch_time_bound(Node value, Node kernel) {
  if (value.is<Int>()) return value;
  Bounds bounds;
  NodeSet inner;
  Substitution definitions;
  visit(kernel, [&](Node node) {
    if (!node.is<For, LaunchThread, Let, Axis>()) return node.category() != "expr";
    const Bounds::Scope scope(bounds);  // keeps the ranges, but not that a loop is entered
    bounds.enter(node);
    inner.insert(node[0]);
    if (node.is<Let>() && bounds.purity(node[1]) == Purity::kPure) {
      definitions[node[0]] = substitute(node[1], definitions);
    }
    return true;
  });
  const Node opened = substitute(value, definitions);
  if (!mentions(opened, inner) && bounds.purity(opened) == Purity::kPure) return opened;
  constexpr Wide kLargestUseful = Wide{1} << 24;
  const Wide most = bounds.range(value).hi;
  return most <= kLargestUseful ? integer(static_cast<int64_t>(most), value.dtype()) : Node();
}

int64_t access_alignment(Node access) {
  constexpr int64_t kWidest = 16;
  const bool is_run = Ramp(access[access.size() - 1]).stride().constant() == 1;
  const Node whole = access.is<Store>() ? Store(access).value() : access;
  const int64_t bytes = (is_run ? whole : access[0]).dtype().bytes();
  return std::min(bytes & -bytes, kWidest);
}

Node lane_by_lane_indices(Node base, int lanes) {
  if (lanes == 1) return base;
  return binary<Add>(broadcast(base, lanes), ramp(integer(0, base.dtype()), 1, lanes));
}

}  // namespace tenon::gpu
