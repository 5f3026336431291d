#include "nn/graph/absorb_copies.hpp"

#include <algorithm>

#include "nn/graph/operators.hpp"

namespace tenon::nn {
namespace {

// A convolution skips the taps in its padding, which is the same as reading its input's zero.
Node with_padding(Node conv, Node pad) {
  if (conv.kind_name() != "nn.conv2d" && conv.kind_name() != "nn.depthwise_conv2d") return conv;
  const Shape before = pad.attr("before").integers();
  const Shape after = pad.attr("after").integers();
  const Node value = pad.attr("value");
  const int64_t zero = conv.dtype().is_float() ? 0 : conv.attr("input_zero_point").integer();
  const bool is_zero = value.is<Int>() ? value.integer() == zero : value.real() == 0;
  if (!is_zero || before[0] + after[0] + before[3] + after[3] != 0) return conv;
  const Shape own = conv.attr("padding").integers();
  return conv.with_operand(0, pad[0]).with_attr(
      "padding",
      integer_list({own[0] + before[1], own[1] + before[2], own[2] + after[1], own[3] + after[2]}));
}

Nodes without_unused(const Nodes& statements) {
  std::unordered_set<Node> used;
  Nodes kept;
  for (auto each = statements.rbegin(); each != statements.rend(); ++each) {
    const Let binding(*each);
    const bool is_pure =
        binding.value().is<Reshape, TupleGet>() || binding.value().kind_name().starts_with("nn.");
    if (is_pure && !used.contains(binding.var())) continue;
    visit(kept.emplace_back(*each), [&](Node node) { used.insert(node); });
  }
  std::reverse(kept.begin(), kept.end());
  return kept;
}

}  // namespace

Node absorb_copies(Graph graph) {
  Substitution values;
  Nodes statements;
  for (Node statement : graph.body()) {
    if (const Let binding{statement}) {
      Node value = binding.value();
      const auto source = values.find(value[0]);
      if (source != values.end() && source->second.kind_name() == "nn.pad") {
        value = with_padding(value, source->second);
      }
      statement = statement.with_operand(Let::Slot::value, values[binding.var()] = value);
    }
    statements.push_back(statement);
  }
  return graph.with_operand(Graph::Slot::body, seq(without_unused(statements)));
}

}  // namespace tenon::nn
