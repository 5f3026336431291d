// The passes, each from a module to a module, and what they share.
#pragma once

#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/sdk.hpp>

#include <tenon/draft/search.hpp>

namespace tenon::loops {

Node check_loops(Node module);
Node lower_graph(Node module);
Node read_hints(Node module);
Node lower_blocks(Node module);
Node compact_buffers(Node module);
Node tile_products(Node module);
Node flatten(Node module);
Node hoist_allocations(Node module);
Node vectorize(Node module);
Node offer_maps(Node module);
Node expand_functions(Node module);
Node parallelize(Node module);

// What `lower-blocks` makes of one func. Variables and loop counters stay the same nodes.
Node without_blocks(Func function);

// Half of that: each `match_buffer` is left as a statement. It remarks on the hints that end.
Func with_blocks_opened(Func function);

// The statement behind assertions that its calls' buffers have the layouts that the callees state.
Node with_calls_checked(Node statement, const std::unordered_map<std::string_view, Node>& funcs);

template <typename Change>
Node map_funcs(Node module, Change&& change) {
  return map_operands(module, [&](Node function) -> Node {
    const At at(function.location());
    return function.is<Func>() ? change(Func(function)) : function;
  });
}

// The same for statements alone, which is much quicker.
template <typename Test>
bool contains_statement(Node root, const Test& test) {
  if (test(root)) return true;
  if (root.is<Store, Let, Evaluate, DeclBuffer>()) return false;
  return std::any_of(root.begin(), root.end(), [&](Node part) {
    return (root.is<Seq>() || part.is<Seq>()) && contains_statement(part, test);
  });
}

// Applies `change` to each statement directly in the node's bodies, while `bounds` knows what the
// node and the statements before tell.
template <typename Change>
Node map_statements(Node node, analysis::Bounds& bounds, Change&& change) {
  Nodes operands = node.operands();
  for (size_t index = 0; index < operands.size(); ++index) {
    if (!operands[index].is<Seq>()) continue;
    const analysis::Bounds::Scope scope(bounds);
    bounds.enter(node);
    if (node.is<If>()) bounds.assume(node[0], index == If::Slot::then);
    operands[index] = map_operands(operands[index], [&](Node statement) -> Node {
      const At at(statement.location());
      if (statement.is<Let>()) bounds.enter(statement);
      return change(statement);
    });
  }
  return node.with_operands(operands);
}

}  // namespace tenon::loops
