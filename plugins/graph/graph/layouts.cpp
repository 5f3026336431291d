// Convolutions and pools take their channels last, so an importer puts transposes around each. This
// moves every transpose down past the operators that do not care, until it meets its inverse.
#include <algorithm>

#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

Axes inverse_of(const Axes& axes) {
  Axes inverse(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis)
    inverse[axes[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

// A list with an item for each axis of a transposed tensor, for the tensor before that.
Node before_transpose(Node items, const Axes& axes) {
  Nodes moved;
  for (const int64_t axis : inverse_of(axes)) moved.push_back(items[axis]);
  return list(moved);
}

// The axes of the first transpose among the operands that has the result's rank.
Axes transpose_before(Node value, const Rewriter& graph) {
  for (const Node operand : tensors_in(value)) {
    const op::Transpose moved(graph.producer(operand));
    if (moved && moved.axes().size() == shape_of(value).size()) return moved.axes().integers();
  }
  return {};
}

// The operator on its operands as they were before the transpose; none if one would need a new one.
Node with_operands_before(Node value, const Axes& axes, const Rewriter& graph) {
  bool is_free = true;
  const Node moved = map_operands(value, [&](Tensor operand) -> Node {
    if (!operand.type().is<TensorType>()) return operand;
    const op::Transpose source(graph.producer(operand));
    if (source.axes().integers() == axes) return source.input();
    const Tensor whole = with_rank(operand, std::ssize(axes));
    if (!moves_nothing(whole, inverse_of(axes))) {
      is_free = is_free && (operand.is_known() || source);
      return transpose(whole, inverse_of(axes));
    }
    return reshape(operand, to_shape(before_transpose(shape_of(whole), axes)));
  });
  return is_free ? moved : Node();
}

// It reads its inputs where they lie, and writes in the order of the first.
Node tabulated_before(op::Tabulate table, const Axes& axes, const Rewriter& graph) {
  const Node formula = rewrite(table.formula(), [&](Node part) {
    const auto axis = static_cast<size_t>(part[0].integer());
    if (part.is<op::Position>() && axis < axes.size())
      return part.with_operand(0, integer(axes[axis]));
    const op::Element element(part);
    const op::Transpose source(element ? graph.producer(table[op::Tabulate::Slot::inputs + axis])
                                       : Node());
    if (!source) return part;
    Nodes operands = before_transpose(list(element.indices()), source.axes().integers()).operands();
    operands.insert(operands.begin(), element.input());
    return part.with_operands(operands);
  });
  Nodes operands{before_transpose(table.shape(), axes), formula};
  for (const Node input : table.inputs()) {
    const op::Transpose source(graph.producer(input));
    operands.push_back(source ? source.input() : input);
  }
  return table.with_operands(operands);
}

Node before(Node value, const Axes& axes, const Rewriter& graph) {
  if (const op::Tabulate table{value}) return tabulated_before(table, axes, graph);
  const Node moved = with_operands_before(value, axes, graph);
  const auto axis_before = [&](Node axis) {
    return integer(axes[Tensor(value).axis(axis.integer())]);
  };
  if (const op::Concatenate joined{moved})
    return joined.with_attr(op::Concatenate::Key::axis, axis_before(joined.axis()));
  if (const op::Fold fold{moved})
    return fold.with_attr(op::Fold::Key::axes, map_operands(fold.axes(), axis_before));
  const op::Slice part(moved);
  if (!part) return moved;
  return part
      .with_operands({part.input(), before_transpose(part.starts(), axes),
                      before_transpose(part.shape(), axes)})
      .with_attr(op::Slice::Key::steps, before_transpose(part.steps(), axes));
}

}  // namespace

Node with_later_transposes(Node value, const Rewriter& graph) {
  if (const Node merged = merged_movements(value, graph)) return merged;
  if (const Node product = without_transposed_factors(value, graph)) return product;
  if (!value.is<op::Map, op::Quantize, op::Dequantize, op::Gelu, op::Concatenate, op::Slice,
                op::Fold, op::Tabulate>()) {
    return {};
  }
  const Axes axes = transpose_before(value, graph);
  const Node moved = axes.empty() ? Node() : before(value, axes, graph);
  return moved ? transpose(with_inferred_type(moved), axes) : Tensor();
}

}  // namespace tenon::graph
