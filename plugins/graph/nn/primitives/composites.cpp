// Operators that passes want to see whole, in terms of the primitives.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

Tensor working_floats(Tensor input) {
  require(input.dtype().is_float(), "it does not take {}", input.dtype().name());
  return converted(input, working_dtype(input.dtype()));
}

}  // namespace

Tensor define_quantize(op::Quantize node) {
  const DType dtype = node.zero_point().dtype();
  require(dtype.is_integer() && dtype.bits <= 16 && node.scale().dtype().is_float(),
          "it needs a float scale, and a zero point of 8 or 16 bits");
  return elementwise({node.input(), node.scale(), node.zero_point()}, dtype, [&](const Scalars& x) {
    // A scale of 16 bits sets the precision of the quotient too.
    const Scalar ratio = (x[0] / x[1]).to(node.scale().dtype()).to(x[1].dtype());
    const Scalar shifted = apply(Nearbyint::kKind, ratio) + x[2];
    // A NaN becomes the lowest.
    return least(most(shifted, neutral("max", dtype)), neutral("min", dtype));
  });
}

Tensor define_dequantize(op::Dequantize node) {
  const DType dtype = node.input().dtype();
  require(
      dtype.is_integer() && dtype == node.zero_point().dtype() && node.scale().dtype().is_float(),
      "it needs integers, a zero point of their dtype, and a float scale");
  const DType wide = dtype.bits < 32 ? kInt32 : kInt64;
  return elementwise({node.input(), node.scale(), node.zero_point()}, node.scale().dtype(),
                     [&](const Scalars& x) { return (x[0].to(wide) - x[2].to(wide)) * x[1]; });
}

Tensor define_softmax(op::Softmax node) {
  if (!node.input().dtype().is_float()) return {};
  Tensor input = working_floats(node.input());
  if (node.beta()) input = elementwise(input, [&](Scalar x) { return x * node.beta().real(); });
  const Tensor powers = elementwise(input, fold("max", input, {-1}), [](Scalar x, Scalar largest) {
    return apply(Exp::kKind, x - largest);
  });
  return elementwise({powers, fold("sum", powers, {-1})}, node.input().dtype(),
                     [](const Scalars& x) { return x[0] / x[1]; });
}

Tensor define_layer_norm(op::LayerNorm node) {
  const Tensor input = working_floats(node.input());
  const Tensor centred = elementwise(Sub::kKind, input, fold("mean", input, {-1}));
  const Tensor variance = fold("mean", squared(centred), {-1});
  const Tensor deviation = elementwise(
      variance, [&](Scalar x) { return apply(Sqrt::kKind, x + node.epsilon().real()); });
  return elementwise({centred, deviation}, node.input().dtype(),
                     [](const Scalars& x) { return x[0] / x[1]; });
}

Tensor define_gelu(op::Gelu node) {
  require(node.input().dtype().is_float(), "it does not take {}", node.input().dtype().name());
  return elementwise(node.input(), [&](Scalar x) {
    const Scalar step =
        node.by_tanh().integer() != 0
            ? apply(Tanh::kKind, (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
            : apply(Erf::kKind, x * (std::numbers::sqrt2 / 2));
    return x * (0.5 + 0.5 * step);
  });
}

Axes with_heads_swapped(int64_t rank) {
  require(rank >= 3, "a swapped tensor needs three axes or more");
  Axes axes = all_axes(rank);
  std::swap(axes[rank - 3], axes[rank - 2]);
  return axes;
}

bool is_swapped(op::Attention node, int64_t operand) {
  return std::ranges::count(node.swapped().integers(), operand) != 0;
}

Tensor unswapped(op::Attention node, int64_t operand, Tensor tensor) {
  return is_swapped(node, operand) ? transpose(tensor, with_heads_swapped(tensor.rank())) : tensor;
}

Scalar unless_zero_row(op::Attention node, Scalar largest, Scalar value) {
  const std::string_view rows = node.zero_rows().text();
  if (rows.empty()) return value;
  require(rows == "masked" || rows == "nan", "zero_rows is 'masked', 'nan' or empty");
  return choose(rows == "masked" ? equals(largest, -HUGE_VAL) : is_nan(largest - largest), 0,
                value);
}

Tensor define_attention(op::Attention node) {
  const Tensor query = unswapped(node, 0, node.query());
  const Tensor key = unswapped(node, 1, node.key());
  const Tensor values = unswapped(node, 2, node.values());
  const DType dtype = working_floats(query).dtype();
  const Tensor scores = matmul(query, move_axis(key, -1, -2), dtype);
  Tensors terms{scores};
  if (node.bias()) terms.emplace_back(node.bias());
  const Tensor shifted = elementwise(terms, dtype, [&](const Scalars& x) {
    const Scalar scaled = x[0] * node.scale().real();
    return x.size() == 1 ? scaled : scaled + x[1];
  });
  Tensor weights = made<op::Softmax>({shifted});
  if (!node.zero_rows().text().empty()) {
    weights = elementwise(fold("max", shifted, {-1}), weights, [&](Scalar largest, Scalar weight) {
      return unless_zero_row(node, largest, weight);
    });
  }
  const Tensor result = matmul(weights, converted(values, dtype), dtype);
  return unswapped(node, 3, converted(result, query.dtype()));
}

bool has_plain_matrices(op::Attention node) {
  if (!node ||
      !std::ranges::all_of(node.operands(), [](Tensor each) { return !each || each.rank() >= 2; }))
    return false;
  const Extent rows = unswapped(node, 3, node).extent(-2);
  return rows.highest() > 0 && unswapped(node, 0, node.query()).extent(-2) == rows &&
         unswapped(node, 1, node.key()).extent(-2) == unswapped(node, 2, node.values()).extent(-2);
}

}  // namespace tenon::nn::primitives
