// Moves allocations in global scopes out of loops and branches, to just before the outermost
// statement that holds them. One leaves a parallel loop only as a slice for each iteration, and
// never leaves the body of a GPU thread or of a kind that this pass does not know.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <unordered_set>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

using analysis::Wide;

// The most that an allocation may grow to by being hoisted.
constexpr Wide kLargestGrown = Wide{64} << 20;

// A slice starts on a cache line of its own, which also aligns it for any vector.
constexpr int64_t kSliceAlignment = 64;

bool is_barrier(Node node) {
  if (const Attr label{node}) {
    return label.key().text() == "thread_extent" || label.key().text() == "virtual_thread";
  }
  return !node.is<For, While, If>() || For(node).mode().text() == "thread_binding";
}

DType element_of(Node allocation) { return PointerType(allocation[0].type()).element().dtype(); }

class Hoister {
 public:
  explicit Hoister(Func function) : bounds_(function), outside_(function) {}

  // Each of the node's bodies keeps what it holds.
  Node within(Node node) {
    return map_statements(node, bounds_, [&](Node statement) {
      if (statement.is<Let>()) outside_.enter(statement);
      if (is_barrier(statement)) return within(statement);
      Nodes statements;
      Inside inside;
      const Node rest = extract(statement, inside, statements);
      statements.push_back(rest);
      return statements.size() == 1 ? rest : seq(statements);
    });
  }

 private:
  struct Inside {
    std::unordered_set<Node> variables;  // bound between the allocation and where it would go
    int branches = 0;
    int concurrent = 0;  // loops
  };

  Node extract(Node node, Inside& inside, Nodes& hoisted) {
    if (node.is<Let, For>()) inside.variables.insert(node[0]);
    if (node.is<MatchBuffer>()) visit(node[0], [&](Node part) { inside.variables.insert(part); });
    if (const Allocate allocation{node}) {
      const bool stays =
          !moves_constant_ && inside.concurrent == 0 && analysis::constant_bytes(node);
      const Node moved = stays ? Node() : movable(allocation, inside);
      if (moved) hoisted.push_back(moved);
      return moved ? seq() : node;
    }
    if (is_barrier(node)) return within(node);
    const std::string_view mode = For(node).mode().text();
    const bool is_concurrent = mode == "parallel" || mode == "vectorized";
    Nodes own;
    inside.branches += node.is<If>() ? 1 : 0;
    inside.concurrent += is_concurrent ? 1 : 0;
    const Node result = map_statements(node, bounds_, [&](Node statement) {
      return extract(statement, inside, is_concurrent ? own : hoisted);
    });
    inside.branches -= node.is<If>() ? 1 : 0;
    inside.concurrent -= is_concurrent ? 1 : 0;
    if (own.empty()) return result;
    for (Node& allocation : own) allocation = widen(Allocate(allocation), For(node), hoisted);
    own.push_back(For(result).body());
    return result.with_operand(For::Slot::body, seq(own));
  }

  // The allocation as it would be outside; none if it stays.
  Node movable(Allocate node, const Inside& inside) {
    if (!analysis::scope_of(node.data()).starts_with("global") || node.offset()) return {};
    if (analysis::constant_bytes(node)) return node;
    // Outside it is also made when the loop or branch does not run, so its size must be harmless.
    const bool is_invariant =
        inside.branches == 0 && !contains(node.extents(), [&](Node part) {
          return inside.variables.contains(part) || part.is<Div, Mod, FloorDiv, FloorMod>();
        });
    if (is_invariant && std::all_of(node.extents().begin(), node.extents().end(), [&](Node extent) {
          return bounds_.purity(extent) == analysis::Purity::kPure &&
                 outside_.range(extent).lo >= 0;
        })) {
      return node;
    }
    Wide bytes = element_of(node).bytes();
    Nodes largest;
    for (const Node extent : node.extents()) {
      const Wide most = std::max<Wide>(bounds_.range(extent).hi, 0);
      bytes = std::min(bytes * most, kLargestGrown + 1);
      largest.push_back(integer(static_cast<int64_t>(most), extent.dtype()));
    }
    if (bytes <= kLargestGrown && bounds_.purity(node.extents()) != analysis::Purity::kEffects) {
      return node.with_operand(Allocate::Slot::extents, list(largest));
    }
    remark(node.location(),
           fmt::format("'{}' is not hoisted: its size is known only here", node.data().text()));
    return {};
  }

  // What takes the allocation's place in the loop.
  Node widen(Allocate node, For loop, Nodes& hoisted) {
    const At at(node.location());
    const DType element = element_of(node);
    const std::optional<int64_t> bytes = analysis::constant_bytes(node);
    const Wide trips = std::max<Wide>(bounds_.difference(loop.stop(), loop.start()).hi, 0);
    const Wide padded =
        (Wide{bytes.value_or(0)} + kSliceAlignment - 1) / kSliceAlignment * kSliceAlignment;
    const Wide slice = (padded + element.bytes() - 1) / element.bytes();
    if (!bytes || bounds_.purity(loop.start()) != analysis::Purity::kPure ||
        trips > kLargestGrown || slice * trips > kLargestGrown / element.bytes()) {
      remark(node.location(),
             fmt::format("'{}' stays in its parallel loop: a slice for each iteration could be too "
                         "much",
                         node.data().text()));
      return node;
    }
    const Node data = Draft(node.data()).make();
    const Node shape = list({integer(static_cast<int64_t>(slice * trips))});
    const Buffer slices = buffer_over(data, fmt::format("{}_slices", data.text()), shape, element);
    hoisted.push_back(node.with_operands({data, shape}));
    const Node first = cast(kInt32, loop.var() - loop.start()) * static_cast<int64_t>(slice);
    return seq({decl_buffer(slices), let(node.data(), address_of(slices, {first}))});
  }

  bool moves_constant_ = option("constant").integer() != 0;
  analysis::Bounds bounds_;
  analysis::Bounds outside_;  // knows nothing of the statement that is being emptied
};

}  // namespace

Node hoist_allocations(Node module) {
  return map_funcs(module, [](Func function) -> Node {
    const bool allocates = contains_statement(function, [](Node node) {
      return node.is<Allocate>() && analysis::scope_of(node[0]).starts_with("global");
    });
    return allocates ? Hoister(function).within(function) : function;
  });
}

}  // namespace tenon::loops
