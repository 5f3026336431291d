// The primitives that put elements in places, which no formula of one result can do.
#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

// Merges neighbouring runs of `width` positions, from `order` into `merged`.
void merge_runs(builder::Nest& nest, Buffer order, Buffer merged, Scalar width,
                const std::function<Scalar(Node, Node)>& comes_before) {
  const Scalar length(cast(kInt64, order.shape()[0]));
  nest.loop("pair", (floor_div(length - 1, width * 2) + 1).node(), [&](Node pair) {
    const Scalar start(nest.bind("start", (Scalar(pair) * width * 2).node()));
    const Scalar middle(nest.bind("middle", least(start + width, length).node()));
    const Scalar stop(nest.bind("stop", least(middle + width, length).node()));
    const builder::Local left = nest.local("left", start.node());
    const builder::Local right = nest.local("right", middle.node());
    nest.loop("to", start.node(), stop.node(), [&](Node to) {
      const auto take = [&](const builder::Local& side) {
        nest.add(store(merged, {to}, load(order, {side.get()})));
        nest.add(side.set(side.get() + 1));
      };
      const Scalar is_right = Scalar(right.get()) < stop &&
                              (Scalar(left.get()) >= middle ||
                               comes_before(load(order, {right.get()}), load(order, {left.get()})));
      nest.branch(is_right.node(), [&] { take(right); }, [&] { take(left); });
    });
  });
}

}  // namespace

Node type_of_concatenate(op::Concatenate node) {
  const Tensor first = node[0];
  require(bool(first), "it needs an input");
  const int64_t axis = first.axis(node.axis().integer());
  Shape shape = first.shape();
  for (const Tensor part : node.operands(1)) {
    Shape expected = shape;
    if (part.rank() == first.rank()) expected[axis] = part.extent(axis);
    require(part.shape() == expected && part.dtype() == first.dtype(),
            "{}{} cannot be joined to {}{} along axis {}", part.dtype().name(),
            to_text(part.shape()), first.dtype().name(), to_text(first.shape()), axis);
    shape[axis] = shape[axis] + part.extent(axis);
  }
  return tensor_type(to_list(shape), first.dtype());
}

void write_concatenate(op::Concatenate node, const Nodes& buffers, builder::Nest& nest) {
  const int64_t axis = Tensor(node).axis(node.axis().integer());
  Extent start = 0;
  for (const Node part : std::span(buffers).first(node.size())) {
    for_each_point(nest, shape_of(part).operands(), true, [&](const Nodes& at) {
      Nodes place = at;
      place[axis] = (Scalar(at[axis]) + start).node();
      nest.add(store(buffers.back(), place, load(part, at)));
    });
    start = start + Extent(shape_of(part)[axis]);
  }
}

Node type_of_scatter(op::Scatter node) {
  const Tensor input = node.input();
  const Tensor indices = node.indices();
  const std::optional<int64_t> depth = indices.extent(-1).constant();
  require(indices.dtype().is_signed() && depth && *depth <= input.rank(),
          "each row of indices must be up to {} signed integers", input.rank());
  Shape updates = indices.shape();
  updates.pop_back();
  for (int64_t axis = *depth; axis < input.rank(); ++axis) updates.push_back(input.extent(axis));
  require(Tensor(node.updates()).shape() == updates && node.updates().dtype() == input.dtype(),
          "the updates must be {}{}", input.dtype().name(), to_text(updates));
  return input.type();
}

void write_scatter(op::Scatter node, const Nodes& buffers, builder::Nest& nest) {
  const Node result = buffers[3];
  const Node extents = shape_of(result);
  for_each_point(nest, extents.operands(), true,
                 [&](const Nodes& at) { nest.add(store(result, at, load(buffers[0], at))); });
  Nodes rows = shape_of(buffers[1]).operands();
  const int64_t depth = rows.back().integer();
  rows.pop_back();
  for_each_point(nest, rows, false, [&](const Nodes& row) {
    Nodes place;
    for (const int64_t axis : all_axes(depth)) {
      const Scalar given(nest.bind("index", load(buffers[1], joined(row, {integer(axis)}))));
      const Extent extent(extents[axis]);
      const Scalar is_inside = given >= 0 - extent && given < extent;
      nest.add(make(Assert::kKind, {is_inside.node(), str("an index is out of range")}));
      place.push_back(nest.bind("place", choose(given < 0, given + extent, given).node()));
    }
    for_each_point(nest, extents.operands(depth), true, [&](const Nodes& inner) {
      const Nodes to = joined(place, inner);
      Scalar value(load(buffers[2], joined(row, inner)));
      if (node.function().text() != "replace")
        value = combined(node.function().text(), Scalar(load(result, to)), value);
      nest.add(store(result, to, value.node()));
    });
  });
}

Node type_of_sort(op::Sort node) {
  const Tensor input = node.input();
  require(input.rank() > 0 && !input.dtype().is_bool(), "it needs numbers along an axis");
  return tensor_type(shape_of(input), kInt64);
}

// A merge sort from the bottom up. A NaN counts as the largest.
void write_sort(op::Sort node, const Nodes& buffers, builder::Nest& nest) {
  Nodes rows = shape_of(buffers[0]).operands();
  const Node length = rows.back();
  rows.pop_back();
  for_each_point(nest, rows, false, [&](const Nodes& row) {
    const Buffer order = buffer("order", list({length}), kInt64);
    const Buffer merged = buffer("merged", list({length}), kInt64);
    nest.add(seq({allocate_buffer(order), allocate_buffer(merged)}));
    const auto comes_before = [&](Node first, Node second) {
      Scalar low(load(buffers[0], joined(row, {first})));
      Scalar high(load(buffers[0], joined(row, {second})));
      if (node.descending().integer() != 0) std::swap(low, high);
      return low < high || (is_nan(high) && !is_nan(low));
    };
    nest.loop("i", length, [&](Node i) { nest.add(store(order, {i}, cast(kInt64, i))); });
    constexpr int64_t kMostLevels = 48;
    nest.loop("level", builder::wide(kMostLevels), [&](Node level) {
      const Scalar width(nest.bind("width", binary<ShiftLeft>(builder::wide(1), level)));
      nest.branch((width < Extent(length)).node(), [&] {
        merge_runs(nest, order, merged, width, comes_before);
        nest.loop("i", length, [&](Node i) { nest.add(store(order, {i}, load(merged, {i}))); });
      });
    });
    nest.loop("i", length,
              [&](Node i) { nest.add(store(buffers[1], joined(row, {i}), load(order, {i}))); });
  });
}

}  // namespace tenon::nn::primitives
