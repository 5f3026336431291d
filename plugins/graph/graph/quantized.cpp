// A quantized model spells each layer as dequantize, the float operator, quantize. The first rules
// bring those three together, and the last make one int8 layer of them. That rescales by an integer
// multiplier, and so may differ from the float operator by one step.
#include <algorithm>
#include <cmath>

#include "graph/constants.hpp"
#include "graph/layers.hpp"
#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

// An int8 tensor with one scale and one zero point.
struct Stored {
  Tensor integers;
  double scale = 0;
  int64_t zero_point = 0;

  explicit operator bool() const { return scale != 0; }
};

bool has_one_scale(Node conversion) {
  const std::optional<double> scale = number_in(conversion[1]);
  return scale > 0 && std::isnormal(static_cast<float>(*scale)) && number_in(conversion[2]) &&
         shape_of(conversion).size() == shape_of(conversion[0]).size();
}

// Of a quantize or a dequantize.
Stored stored_by(Node conversion) {
  if (!conversion || !has_one_scale(conversion) || conversion[1].dtype() != kFloat32 ||
      conversion[2].dtype() != kInt8) {
    return {};
  }
  return {conversion[0], *number_in(conversion[1]), std::llround(*number_in(conversion[2]))};
}

Stored source_of(Node floats, const Rewriter& graph) {
  return stored_by(op::Dequantize(graph.producer(floats)));
}

// The same steps as uint8 or as int8, whichever it is not.
Tensor flipped(Tensor bytes) {
  const DType other = bytes.dtype() == kInt8 ? kUInt8 : kInt8;
  return elementwise({bytes}, other,
                     [](const Scalars& x) { return apply(BitXor::kKind, x[0].to(kUInt8), 128); });
}

bool is_flip(Node value) {
  return op::Map(value).inputs().size() == 1 && value[1].dtype().bits == 8 &&
         value[1].dtype().is_integer() && equal(value[0], flipped(value[1])[0]);
}

// The layers take int8. Flips cancel between them.
Node without_uint8(Node value, const Rewriter& graph) {
  if (is_flip(value) && is_flip(graph.producer(value[1]))) return graph.producer(value[1])[1];
  if (!value.is<op::Quantize, op::Dequantize>() || value[2].dtype() != kUInt8 ||
      !value[2].is<Blob>())
    return {};
  if (value.is<op::Dequantize>())
    return made<op::Dequantize>({flipped(value[0]), value[1], flipped(value[2])});
  return flipped(made<op::Quantize>({value[0], value[1], flipped(value[2])}));
}

Tensor moved_like(Node movement, Tensor input) {
  if (movement.is<Reshape>()) return reshape(input, Tensor(movement).shape());
  return with_inferred_type(movement.with_operand(0, input));
}

Tensor with_scalars(Node conversion, Tensor input) {
  return with_inferred_type(
      conversion.with_operands({input, reshape(conversion[1], {}), reshape(conversion[2], {})}));
}

// Movements work on the integers: a dequantize goes below them, and a quantize above.
Node around_movements(Node value, const Rewriter& graph) {
  const Node source = graph.producer(value[0]);
  if (value.is<op::Quantize>()) {
    const bool rises =
        source.is<Reshape, op::Transpose>() && has_one_scale(value) && graph.has_one_use(value[0]);
    return rises ? moved_like(source, with_scalars(value, source[0])) : Tensor();
  }
  if (!value.is<Reshape, op::Transpose, op::Slice>() && op::Pool(value).function().text() != "max")
    return {};
  if (is_flip(source)) return flipped(moved_like(value, source[1]));
  if (!source.is<op::Dequantize>() || Tensor(source).shape() != Tensor(source[0]).shape())
    return {};
  if (has_one_scale(source)) return with_scalars(source, moved_like(value, source[0]));
  if (!value.is<op::Transpose>()) return {};
  return with_inferred_type(map_operands(source, [&](Node operand) -> Node {
    return moved_like(value, with_rank(operand, Tensor(value).rank()));
  }));
}

// A product with quantized weights is a layer too, and so takes its bias in.
Node with_quantized_weights(Node value, const Rewriter& graph) {
  const auto is_weights = [&](Node tensor) {
    return op::Dequantize(graph.producer(tensor)).input().is<Blob>();
  };
  if (const op::Product product{value}) {
    return is_weights(product.b()) && source_of(product.a(), graph) ? as_dense(product) : Tensor();
  }
  const auto terms = operands_of(Add::kKind, value);
  if (!terms || value.dtype() != kFloat32) return {};
  for (const auto& [sum, offsets] : {*terms, {terms->second, terms->first}}) {
    const op::Convolve layer(graph.producer(sum));
    if (layer && !layer.bias() && graph.has_one_use(sum) && is_weights(layer.filter()) &&
        (offsets.is<Blob>() || is_weights(offsets)) && is_by_channel(offsets, sum)) {
      return with_bias(layer, offsets);
    }
  }
  return {};
}

void add_side(Attrs& attrs, std::string_view scale, std::string_view zero_point,
              const Stored& side) {
  attrs.insert(attrs.end(), {{scale, real(side.scale)}, {zero_point, integer(side.zero_point)}});
}

// The bias in steps of the sums; none if it is not constant, or does not fit.
Tensor integer_bias(Tensor bias, const std::vector<double>& steps, const Rewriter& graph) {
  const Tensor floats = bias.is<Blob>() ? Node(bias) : folded(graph.producer(bias), INT32_MAX);
  if (!floats.is<Blob>()) return {};
  std::vector<double> numbers = floats.numbers();
  for (size_t channel = 0; channel < numbers.size(); ++channel) {
    numbers[channel] = std::nearbyint(numbers[channel] / steps[channel % steps.size()]);
    if (!(std::abs(numbers[channel]) <= INT32_MAX)) return {};
  }
  return constant(numbers, floats.shape(), kInt32);
}

Tensor int8_convolution(op::Convolve convolution, Attrs attrs, const Rewriter& graph) {
  const Stored input = source_of(convolution.input(), graph);
  const op::Dequantize weights(graph.producer(convolution.filter()));
  const Tensor scales = weights.scale();
  const Tensor zeros = weights.zero_point();
  if (!input || weights.input().dtype() != kInt8 || !scales.is<Blob>() || !zeros.is<Blob>() ||
      zeros.text().find_first_not_of('\0') != std::string_view::npos) {
    return {};
  }
  const Tensor filter = weights.input();
  const Extent count = count_of(scales.shape());
  if (filter.shape() != Tensor(weights).shape() ||
      with_rank(scales, filter.rank()).extent(0) != count || count == 0) {
    return {};
  }
  std::vector<double> steps = scales.numbers();
  for (double& step : steps) step *= input.scale;
  const Tensor bias =
      convolution.bias() ? integer_bias(convolution.bias(), steps, graph) : Tensor();
  if (convolution.bias() && !bias) return {};
  add_side(attrs, "input_scale", "input_zero_point", input);
  attrs.emplace_back("filter_scales", reshape(scales, {count}));
  return convolution_layer(convolution, input.integers, filter, bias, attrs);
}

Tensor int8_arithmetic(Node floats, Attrs attrs, Node type, const Rewriter& graph) {
  const auto sum = operands_of(Add::kKind, floats);
  const auto operands = sum ? sum : operands_of(Mul::kKind, floats);
  const Stored a = operands ? source_of(operands->first, graph) : Stored();
  const Stored b = operands ? source_of(operands->second, graph) : Stored();
  if (!a || !b || floats.dtype() != kFloat32) return {};
  add_side(attrs, "a_scale", "a_zero_point", a);
  add_side(attrs, "b_scale", "b_zero_point", b);
  if (sum) return if_accepted(op::Add::make({a.integers, b.integers}, attrs, type));
  attrs.emplace_back("function", str("mul"));
  return if_accepted(op::Binary::make({a.integers, b.integers}, attrs, type));
}

// The axes that a mean takes whole; none if it is no such mean.
Node averaged_axes(Node floats) {
  if (floats.attr("function").text() != "mean") return {};
  if (const op::Fold fold{floats}) return fold.axes();
  const op::Pool pool(floats);
  const Shape input = Tensor(floats[0]).shape();
  const Shape none(pool.window().size(), 0);
  if (!pool || input.size() != none.size() + 2 || to_shape(pool.before()) != none ||
      to_shape(pool.window()) != Shape(input.begin() + 1, input.end() - 1) ||
      count_of(to_shape(pool.extents())) != 1) {
    return {};
  }
  Axes axes = all_axes(std::ssize(input) - 1);
  axes.erase(axes.begin());
  return integer_list(axes);
}

Tensor int8_of_one_input(Node floats, Attrs attrs, Node type, const Rewriter& graph) {
  const Stored input = source_of(floats[0], graph);
  if (!input) return {};
  add_side(attrs, "input_scale", "input_zero_point", input);
  if (floats.is<op::Softmax>()) {
    attrs.emplace_back("beta", floats.attr("beta"));
    return if_accepted(op::Softmax::make({input.integers}, attrs, type));
  }
  if (const Node axes = averaged_axes(floats)) {
    attrs.insert(attrs.end(), {{"function", str("mean")}, {"axes", axes}});
    return if_accepted(op::Reduce::make({input.integers}, attrs, type));
  }
  const op::Pool pool(floats);
  if (pool.function().text() != "mean" || pool.dilations().integers() != Axes{1, 1} ||
      Tensor(pool).rank() != 4) {
    return {};
  }
  const Node padding = layer_padding(pool, to_shape(pool.window()));
  if (!padding || (pool.counts_padding().integer() != 0 && padding.integers() != Axes(4, 0)))
    return {};
  attrs.insert(attrs.end(),
               {{"window", pool.window()}, {"strides", pool.strides()}, {"padding", padding}});
  return if_accepted(op::AveragePool2d::make({input.integers}, attrs, type));
}

Node as_int8_layer(op::Quantize quantize, const Rewriter& graph) {
  const Stored output = stored_by(quantize);
  if (!output) return {};
  const Stored same = source_of(quantize.input(), graph);
  if (same.scale == output.scale && same.zero_point == output.zero_point) return same.integers;
  if (!graph.has_one_use(quantize.input()) || !Tensor(quantize).count()) return {};
  Attrs attrs;
  add_side(attrs, "output_scale", "output_zero_point", output);
  Node floats = graph.producer(quantize.input());
  const std::string_view activation = activation_of(floats);
  if (!activation.empty()) {
    attrs.emplace_back("activation", str(activation));
    floats = graph.has_one_use(floats[1]) ? graph.producer(floats[1]) : Node();
  }
  if (const op::Convolve convolution{floats}) return int8_convolution(convolution, attrs, graph);
  if (floats.is<op::Map>()) return int8_arithmetic(floats, attrs, quantize.type(), graph);
  return activation.empty() ? int8_of_one_input(floats, attrs, quantize.type(), graph) : Tensor();
}

}  // namespace

Node in_integers(Node value, const Rewriter& graph) {
  // Weights are moved and quantized now, but stay integers.
  if (!value.is<op::Dequantize>() && value.dtype().is_integer()) {
    if (const Node weights = folded_unless_larger(value, graph)) return weights;
  }
  if (value.is<Reshape, op::Transpose>()) {
    if (const Node scales = folded(value, 1 << 20)) return scales;
  }
  for (const auto rule : {without_uint8, around_movements, with_quantized_weights}) {
    if (const Node replacement = rule(value, graph)) return replacement;
  }
  return as_int8_layer(op::Quantize(value), graph);
}

}  // namespace tenon::graph
