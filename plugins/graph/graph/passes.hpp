// The passes. Most are one rule of a Rewriter, which gives none for an operator that it leaves.
#pragma once

#include <tenon/draft/graph_rewriter.hpp>
#include <tenon/draft/tensors.hpp>

namespace tenon::graph {

using namespace tensors;

Node specialize(Node module);
Node fold_scales(Node module);
Node share_values(Node module);

Node recognized(Node value, const Rewriter& graph);
Node with_later_transposes(Node value, const Rewriter& graph);
Node in_integers(Node value, const Rewriter& graph);
Node folded_unless_larger(Node value, const Rewriter& graph);
Node as_float_layer(Node value, const Rewriter& graph);
Node fused(Node value, const Rewriter& graph);

Node lower_expect(Node node, const Nodes& buffers);

// Rewrites the graphs that hold primitives. One of layers alone has been through a converter that
// did all this.
Node rewrite_graphs(Node module, const std::function<Node(Node, const Rewriter&)>& rule);

template <auto Rule>
Node with_rule(Node module) {
  return rewrite_graphs(module, Rule);
}

}  // namespace tenon::graph
