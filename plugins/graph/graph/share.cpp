// Equal weights become one blob, and equal operators on the same tensors one value.
#include "graph/passes.hpp"

namespace tenon::graph {

Node share_values(Node module) {
  std::set<Node, ByStructure> blobs;
  std::map<Node, Node, ByStructure> seen;
  const Node shared = rewrite_graphs(module, [&](Node value, const Rewriter& graph) -> Node {
    if (!is_pure(value)) return {};
    const Node on_shared = map_operands(value, [&](Node operand) {
      return operand.is<Blob>() ? *blobs.insert(operand).first : operand;
    });
    if (on_shared != value) return on_shared;
    const Node earlier = seen.try_emplace(value, value).first->second;
    return graph.variable_of(earlier);
  });
  return map_graphs(shared, [](Graph graph) { return without_dead_values(graph); });
}

}  // namespace tenon::graph
