// Takes the hints of a TVM schedule for a GPU to where later passes look for them, while the blocks
// and the thread bindings that carry them are still there. A padding goes to its allocation, a
// double buffer to its loop, and a limit for unrolling to the modes of the loops under it.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/schedule_hints.hpp>
#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

constexpr std::string_view kDoubleBuffer = "double_buffer_scope";
constexpr std::string_view kUnrollLimit = "pragma_auto_unroll_max_step";
constexpr int64_t kMostInnerSteps = 16;
constexpr int64_t kMostCounted = 1 << 20;

// None unless it is a constant.
std::optional<int64_t> trips_of(For loop) {
  if (!loop.start().is<Int>() || !loop.stop().is<Int>()) return std::nullopt;
  const analysis::Wide trips = analysis::Wide{loop.stop().integer()} - loop.start().integer();
  return static_cast<int64_t>(std::clamp<analysis::Wide>(trips, 0, kMostCounted));
}

// The pointer of the block's nth output; none if it has fewer.
Node written_by(Block block, int64_t position) {
  Nodes written;
  for (const Node region : block.writes()) written.push_back(data_of(region));
  visit(block.writes() ? Node() : block.body(), [&](Node node) {
    if (node.is<Store>() && std::count(written.begin(), written.end(), data_of(node)) == 0)
      written.push_back(data_of(node));
  });
  return position >= 0 && position < std::ssize(written) ? written[position] : Node();
}

bool is_shared(Node pointer) { return analysis::scope_of(pointer).starts_with("shared"); }

class TileHints {
 public:
  Node moved_in(Node body) {
    find(body);
    return rewrite(body, [&](Node node) {
      if (node.is<Block>())
        return hints::without(hints::without(node, hints::kPaddings), kDoubleBuffer);
      if (Attr(node).key().text() == kDoubleBuffer) return Attr(node).body();
      if (node.is<Allocate>() && paddings_.contains(node[0]))
        return hints::with(node, hints::kPaddings, list(paddings_[node[0]]));
      if (!node.is<For>()) return node;
      if (inner_.contains(node[0])) return as_inner_stages(For(node));
      const bool doubles = doubled_.contains(node[0]) && !hints::asks_for_stages(For(node));
      return doubles ? hints::with(node, hints::kStatementStages, integer_list({0, 1})) : node;
    });
  }

 private:
  void find(Node node) {
    if (node.category() == "expr" || node.is<Buffer>()) return;
    if (const Block block{node}) {
      for (const Node entry : hints::paddings_of(block)) add_padding(block, entry);
      if (const Node which = block.annotations().attr(kDoubleBuffer))
        add_double_buffer(block, written_by(block, which.constant().value_or(-1)));
    } else if (Attr(node).key().text() == kDoubleBuffer) {
      add_double_buffer(node, node[0].is<Buffer>() ? Buffer(node[0]).data() : node[0]);
    }
    if (node.is<For>() && is_inner_pipeline(For(node))) inner_.insert(node[0]);
    if (node.is<For>()) loops_.emplace_back(node);
    for (const Node part : node) find(part);
    if (node.is<For>()) loops_.pop_back();
  }

  void add_padding(Block block, Node entry) {
    const std::optional<hints::Padding> padding = hints::padding_in(entry);
    const Node data = padding ? written_by(block, padding->buffer) : Node();
    if (!data) {
      warn(block.location(), fmt::format("this {} is ignored: each entry must give one of the "
                                         "block's outputs, an axis, a factor and an offset",
                                         hints::kPaddings));
    } else if (is_shared(data) || analysis::scope_of(data) == "local") {
      paddings_[data].push_back(entry);
    } else {
      remark(block.location(),
             fmt::format("'{}' is not padded: it is neither shared nor local", label_of(data)));
    }
  }

  // The loop is the innermost that also holds a use of what is filled.
  void add_double_buffer(Node filling, Node data) {
    for (auto loop = loops_.rbegin(); data && loop != loops_.rend(); ++loop) {
      bool is_used = false;
      visit(loop->body(), [&](Node node) {
        is_used = is_used || node == data;
        return node != filling;
      });
      if (!is_used || loop->thread()) continue;
      doubled_.insert(loop->var());
      return;
    }
    remark(filling.location(), "this buffer is not doubled: no loop both fills and uses it");
  }

  // Within a pipeline of shared tiles, a second one that only loads registers from them.
  [[nodiscard]] bool is_inner_pipeline(For loop) const {
    return loop.annotations().attr(hints::kStatementStages) && loop.mode().text() == "serial" &&
           trips_of(loop).value_or(INT64_MAX) <= kMostInnerSteps &&
           std::any_of(loops_.begin(), loops_.end(), hints::asks_for_stages) &&
           !contains(loop, [](Node node) { return node.is<Store>() && is_shared(data_of(node)); });
  }

  // An unrolled loop is what gets two sets of registers.
  static Node as_inner_stages(For loop) {
    return hints::without(hints::without(loop, hints::kStatementStages), "software_pipeline_order")
        .with_attr("mode", str("unroll"));
  }

  std::vector<For> loops_;  // around the node in hand
  std::unordered_map<Node, Nodes> paddings_;
  NodeSet doubled_;  // counters
  NodeSet inner_;
};

// What a statement comes to once the loops that are marked for it are unrolled.
struct UnrolledSize {
  int64_t steps = 0;
  bool has_loop = false;
};

// As in TVM: from the inside out, while a loop's stores and calls come to at most `limit`.
Node with_unrolling(Node node, int64_t limit, UnrolledSize& total) {
  if (node.category() == "expr" || node.is<Buffer>()) return node;
  if (node.is<Store, Evaluate>() || node.kind() >= TENON_CORE_KIND_COUNT) {
    ++total.steps;
    return node;
  }
  if (Attr(node).key().text() == kUnrollLimit)
    return with_unrolling(Attr(node).body(), Attr(node).value().constant().value_or(0), total);
  if (const Node given = For(node).annotations().attr(kUnrollLimit)) {
    limit = given.constant().value_or(0);
    node = hints::without(hints::without(node, kUnrollLimit), "pragma_unroll_explicit");
  }
  UnrolledSize size;
  node = map_operands(node, [&](Node part) { return with_unrolling(part, limit, size); });
  const For loop(node);
  const std::string_view mode = loop.mode().text();
  if (node.is<While>() || (loop && mode != "vectorized" && mode != "thread_binding")) {
    const int64_t trips = trips_of(loop).value_or(kMostCounted);
    size.steps = std::min(std::clamp<int64_t>(size.steps, 1, kMostCounted) * trips, kMostCounted);
    if (mode == "serial" && !size.has_loop && !hints::asks_for_stages(loop) &&
        size.steps <= std::min(limit, kMostCounted - 1) && trips > 1) {
      node = node.with_attr("mode", str("unroll"));
    } else if (mode != "unroll" && trips > 1) {
      size.has_loop = true;
    }
  }
  total.steps += size.steps;
  total.has_loop = total.has_loop || size.has_loop;
  return node;
}

}  // namespace

Node read_hints(Node module) {
  return map_funcs(module, [](Func function) -> Node {
    if (!contains_statement(function, [](Node node) { return bool(node.attr("thread")); }))
      return function;
    UnrolledSize size;
    return function.with_operand(Func::Slot::body,
                                 with_unrolling(TileHints().moved_in(function.body()), 0, size));
  });
}

}  // namespace tenon::loops
