#include "nn/graph/absorb_copies.hpp"

#include <tenon/draft/graph_rewriter.hpp>
#include <tenon/draft/kinds/nn.hpp>

#include "nn/graph/operators.hpp"

namespace tenon::nn {
namespace {

// A convolution skips the taps in its padding, which is the same as reading its input's zero.
template <typename Conv>
Node with_padding(Conv conv, kinds::nn::Pad pad) {
  const Shape before = pad.before().integers();
  const Shape after = pad.after().integers();
  const Node value = pad.value();
  const int64_t zero = conv.dtype().is_float() ? 0 : conv.input_zero_point().integer();
  const bool is_zero = value.is<Int>() ? value.integer() == zero : value.real() == 0;
  if (!is_zero || before[0] + after[0] + before[3] + after[3] != 0) return conv;
  const Shape own = conv.padding().integers();
  const Shape both{own[0] + before[1], own[1] + before[2], own[2] + after[1], own[3] + after[2]};
  return conv.with_operand(Conv::Slot::input, pad.input())
      .with_attr(Conv::Key::padding, integer_list(both));
}

}  // namespace

Node absorb_copies(Graph graph) {
  Substitution values;
  Nodes statements;
  for (Node statement : graph.body()) {
    if (const Let binding{statement}) {
      Node value = binding.value();
      const auto source = values.find(value[0]);
      if (const kinds::nn::Pad pad{source != values.end() ? source->second : Node()}) {
        if (const kinds::nn::Conv2d conv{value}) value = with_padding(conv, pad);
        if (const kinds::nn::DepthwiseConv2d conv{value}) value = with_padding(conv, pad);
      }
      statement = statement.with_operand(Let::Slot::value, values[binding.var()] = value);
    }
    statements.push_back(statement);
  }
  return tensors::without_dead_values(
      Graph(graph.with_operand(Graph::Slot::body, seq(statements))));
}

}  // namespace tenon::nn
