// Exporters spell some operators out. Each function here knows one from its last step.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

class Recognizer {
 public:
  explicit Recognizer(const Rewriter& graph) : graph_(graph) {}

  // (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
  [[nodiscard]] Tensor layer_norm(Node value) const {
    const auto quotient = operands_of(Div::kKind, value);
    if (!quotient) return {};
    const auto& [centred, deviation] = *quotient;
    const auto difference = operands_of(Sub::kKind, source(centred));
    if (!difference || averaged(difference->second) != difference->first) return {};
    const auto [variance, epsilon] = with_number(Add::kKind, argument(Sqrt::kKind, deviation));
    const Node squares = source(averaged(variance));
    const bool is_square = is_map_of(squares, [](Scalar x) { return x * x; }) ||
                           (operands_of(Mul::kKind, squares) && squares[2] == centred);
    if (!is_square || squares[1] != centred) return {};
    return made<op::LayerNorm>({difference->first}, {{op::LayerNorm::Key::epsilon, real(epsilon)}});
  }

  // x * (1 + erf(x / sqrt(2))) * 0.5, with the factors in any order.
  [[nodiscard]] Tensor gelu(Node value) const {
    const auto outer = operands_of(Mul::kKind, value);
    if (!outer) return {};
    for (const auto& [inner, third] : {*outer, {outer->second, outer->first}}) {
      const auto pair = operands_of(Mul::kKind, source(inner));
      if (!pair) continue;
      const Tensors factors{pair->first, pair->second, third};
      Axes order{0, 1, 2};
      do {
        const Tensor x = factors[order[0]];
        if (number_in(factors[order[1]]) == 0.5 && is_step_of(x, factors[order[2]]))
          return made<op::Gelu>({x});
      } while (std::ranges::next_permutation(order).found);
    }
    return {};
  }

  // softmax(query @ key * scale + bias) @ values
  [[nodiscard]] Tensor attention(Node value) const {
    const op::Softmax weights(is_matmul(value) ? private_source(value[0]) : Node());
    if (!weights || weights.beta()) return {};
    Tensor scores = weights.input();
    Tensor bias;
    if (const auto sum = operands_of(Add::kKind, private_source(scores)))
      std::tie(scores, bias) = *sum;
    const auto [unscaled, scale] = with_factor(scores);
    const Node product = private_source(unscaled ? unscaled : scores);
    if (!is_matmul(product) || !graph_.has_one_use(scores)) return {};
    return made<op::Attention>({product[0], move_axis(product[1], -1, -2), value[1], bias},
                               {{op::Attention::Key::scale, real(unscaled ? scale : 1)}});
  }

 private:
  [[nodiscard]] Node source(Node tensor) const { return graph_.producer(tensor); }

  [[nodiscard]] Node private_source(Node tensor) const {
    return graph_.has_one_use(tensor) ? source(tensor) : Node();
  }

  // What a tensor is the mean of, along the last axis.
  [[nodiscard]] Tensor averaged(Node tensor) const {
    const op::Fold fold(source(tensor));
    const bool is_mean =
        fold.function().text() == "mean" && fold.axes().integers() == Axes{Tensor(fold).rank() - 1};
    return is_mean ? fold.input() : Node();
  }

  [[nodiscard]] Tensor argument(TenonKind function, Node tensor) const {
    const Node map = source(tensor);
    return is_map_of(map, [&](Scalar x) { return apply(function, x); }) ? map[1] : Node();
  }

  // The x and the c of `x + c` and its like.
  [[nodiscard]] std::pair<Tensor, double> with_number(TenonKind kind, Node tensor) const {
    const auto operands = operands_of(kind, source(tensor));
    if (!operands) return {};
    if (const auto number = number_in(operands->second)) return {operands->first, *number};
    const auto number = number_in(operands->first);
    return number && kind != Div::kKind ? std::pair(operands->second, *number)
                                        : std::pair<Tensor, double>();
  }

  [[nodiscard]] std::pair<Tensor, double> with_factor(Node tensor) const {
    const auto [dividend, divisor] = with_number(Div::kKind, tensor);
    return dividend && std::isnormal(divisor) ? std::pair(dividend, 1 / divisor)
                                              : with_number(Mul::kKind, tensor);
  }

  [[nodiscard]] bool is_step_of(Tensor x, Tensor step) const {
    const auto [error_function, one] = with_number(Add::kKind, step);
    const auto [argument_of_erf, factor] = with_factor(argument(Erf::kKind, error_function));
    constexpr double kRounding = 2e-7;
    return one == 1 && argument_of_erf == x &&
           std::abs(factor * std::numbers::sqrt2 - 1) < kRounding;
  }

  static bool is_matmul(Node value) {
    const op::Product product(value);
    const size_t rank = shape_of(product).size();
    if (rank < 2 || product.a().dtype() != kFloat32 || product.b().dtype() != kFloat32)
      return false;
    Axes rows = all_axes(static_cast<int64_t>(rank));
    Axes columns = rows;
    rows[rank - 1] = columns[rank - 2] = -1;
    return product.a_axes().integers() == rows && product.b_axes().integers() == columns;
  }

  const Rewriter& graph_;
};

}  // namespace

Node recognized(Node value, const Rewriter& graph) {
  if (value.dtype() != kFloat32) return {};
  const Recognizer recognizer(graph);
  for (const auto attempt : {&Recognizer::layer_norm, &Recognizer::gelu, &Recognizer::attention}) {
    // A constant may have given the result its leading axes.
    if (const Tensor whole = (recognizer.*attempt)(value))
      return reshape(whole, Tensor(value).shape());
  }
  return {};
}

}  // namespace tenon::graph
