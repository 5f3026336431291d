#include "graph/layers.hpp"

#include <algorithm>

#include "graph/constants.hpp"
#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

// A window over one axis is one over an image of one row.
Node for_images(Node numbers, int64_t neutral_number) {
  Nodes two = numbers.operands();
  two.insert(two.begin(), 2 - two.size(), integer(neutral_number));
  return list(two);
}

Tensor as_image(Tensor tensor) {
  Shape shape = tensor.shape();
  shape.insert(shape.begin() + 1, 4 - shape.size(), 1);
  return reshape(tensor, shape);
}

Node with_activation(op::Map map, const Rewriter& graph) {
  const Node source = graph.producer(map[1]);
  const bool is_reshaped = source.is<Reshape>() && graph.has_one_use(source[0]);
  const Node layer = is_reshaped ? graph.producer(source[0]) : source;
  if (!layer.is<op::Conv2d, op::TransposeConv2d, op::FullyConnected>() ||
      layer.attr("activation").text() != "none" || !graph.has_one_use(map[1])) {
    return {};
  }
  const std::string_view activation = activation_of(map);
  if (activation.empty()) return {};
  return reshape(layer.with_attr("activation", str(activation)), Tensor(map).shape());
}

// With a symbolic extent no layer takes it, but a product is tiled all the same.
Tensor pointwise_as_product(op::Convolve convolution) {
  const Tensor input = convolution.input();
  const Tensor filter = convolution.filter();
  Shape places = input.shape();
  places.back() = filter.extent(0);
  const auto is_all = [](Node numbers, int64_t value) {
    return std::ranges::all_of(numbers, [&](Node each) { return each.constant() == value; });
  };
  if (input.count() || !filter.is<Blob>() || convolution.groups().integer() != 1 ||
      count_of(filter.shape(), 1) != input.extent(-1) || Tensor(convolution).shape() != places ||
      !is_all(convolution.strides(), 1) || !is_all(convolution.before(), 0)) {
    return {};
  }
  const Tensor matrix =
      folded(transpose(reshape(filter, {filter.extent(0), input.extent(-1)}), {1, 0}), INT64_MAX);
  const Tensor sums = matrix ? matmul(input, matrix, kFloat32) : matrix;
  return sums && convolution.bias() ? elementwise(Add::kKind, sums, convolution.bias()) : sums;
}

}  // namespace

Tensor if_accepted(Node layer) {
  try {
    run_passes({"check-nn"}, module_of(layer));
    return layer;
  } catch (const Reported& failure) {
    if (failure.status != TENON_BAD_INPUT) throw;
    remark(layer.location(),
           "an operator stays in plain loops, as no layer takes it: " + last_failure());
    return {};
  }
}

Node layer_padding(Node window, const Shape& taps) {
  const op::Convolve convolution(window);
  const Shape before = to_shape(convolution ? convolution.before() : op::Pool(window).before());
  Axes padding(4);
  for (const int64_t axis : all_axes(std::ssize(taps))) {
    const Extent span =
        (Tensor(window).extent(1 + axis) - 1) * Extent(window.attr("strides")[axis]) +
        (taps[axis] - 1) * Extent(window.attr("dilations")[axis]) + 1;
    const Extent after = most(span - before[axis] - Tensor(window[0]).extent(1 + axis), 0);
    if (!before[axis].constant() || !after.constant()) return {};
    padding[2 - taps.size() + axis] = *before[axis].constant();
    padding[4 - taps.size() + axis] =
        convolution.transposed().integer() != 0 ? 0 : *after.constant();
  }
  return integer_list(padding);
}

Tensor convolution_layer(op::Convolve convolution, Tensor input, Tensor filter, Tensor bias,
                         Attrs attrs) {
  const Tensor result = convolution;
  const int64_t axes = filter.rank() - 2;
  if (!filter.is<Blob>() || (bias && !bias.is<Blob>()) || !input.count() || !result.count())
    return {};
  if (axes == 0) {
    if (convolution.groups().integer() != 1) return {};
    const Node type = tensor_type(shape_of(result), input.dtype());
    return if_accepted(op::FullyConnected::make({input, filter, bias}, attrs, type));
  }
  const Shape sizes = filter.shape();
  const bool has_images = axes <= 2 && input.rank() == filter.rank();
  const Node padding =
      has_images ? layer_padding(convolution, {sizes.begin() + 1, sizes.end() - 1}) : Node();
  if (!padding) return {};
  const Nodes operands{as_image(input), as_image(filter), bias};
  const Node type = tensor_type(shape_of(as_image(result)), input.dtype());
  const Node dilations = for_images(convolution.dilations(), 1);
  attrs.insert(attrs.end(),
               {{"strides", for_images(convolution.strides(), 1)}, {"padding", padding}});
  Tensor layer;
  if (convolution.transposed().integer() == 0) {
    attrs.emplace_back("dilations", dilations);
    layer = if_accepted(op::Conv2d::make(operands, attrs, type));
  } else if (dilations.integers() == Axes{1, 1} && convolution.groups().integer() == 1) {
    layer = if_accepted(op::TransposeConv2d::make(operands, attrs, type));
  }
  return layer ? reshape(layer, result.shape()) : layer;
}

Node as_float_layer(Node value, const Rewriter& graph) {
  if (value.dtype() != kFloat32) return {};
  if (const op::Map map{value}) return with_activation(map, graph);
  const op::Convolve convolution(value);
  if (!convolution || convolution.input().dtype() != kFloat32) return {};
  if (const Tensor product = pointwise_as_product(convolution)) return product;
  return convolution_layer(convolution, convolution.input(), convolution.filter(),
                           convolution.bias(), {});
}

}  // namespace tenon::graph
