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
    if (!is_matmul(value)) return {};
    const Tensor with_nans = before_nans_go(value[0]);
    const op::Softmax weights(with_nans ? source(with_nans) : private_source(value[0]));
    const op::Softmax widened(
        is_cast(private_source(value[0])) ? private_source(source(value[0])[1]) : Node());
    if (weights && !weights.beta()) return attention_of(weights.input(), value, bool(with_nans));
    // A model in 16 bits may take its softmax in 32.
    const Node cast =
        widened.dtype() == kFloat32 && !widened.beta() ? private_source(widened.input()) : Node();
    return is_cast(cast) && cast[1].dtype() == value.dtype() ? attention_of(cast[1], value, false)
                                                             : Tensor();
  }

 private:
  [[nodiscard]] Tensor attention_of(Tensor scores, Node result, bool drops_nans) const {
    Tensor bias;
    if (const auto sum = operands_of(Add::kKind, private_source(scores)))
      std::tie(scores, bias) = *sum;
    double scale = 1;
    const Node product = private_source(without_factor(scores, scale));
    if (!is_matmul(product) || !graph_.has_one_use(scores)) return {};
    // One query gains nothing from a nest of its own, and its spelt-out steps are fused.
    if (drops_nans && Tensor(product).extent(-2) == 1) return {};
    const Tensor query = without_factor(product[0], scale);
    const Tensor key = untransposed(without_factor(product[1], scale));
    if (!std::isnormal(static_cast<float>(scale))) return {};
    return made<op::Attention>({query, key, result[1], bias ? with_rank(bias, query.rank()) : bias},
                               {{op::Attention::Key::scale, real(scale)},
                                {op::Attention::Key::zero_rows, str(drops_nans ? "nan" : "")}});
  }

  // The x of `where(isnan(x), 0, x)`, with which PyTorch follows its softmax.
  [[nodiscard]] Tensor before_nans_go(Node tensor) const {
    const op::Map choice(private_source(tensor));
    if (choice.inputs().size() != 3 || !choice[1].dtype().is_bool()) return {};
    const Node test = source(choice[1]);
    const bool is_where = equal(
        choice.formula(), op::Map(elementwise(choice[1], choice[2], choice[3], choose)).formula());
    const bool drops_nans = is_where && is_map_of(test, is_nan) && test[1] == choice[3] &&
                            number_in(choice[2]) == 0 &&
                            Tensor(choice).shape() == Tensor(choice[3]).shape();
    return drops_nans ? choice[3] : Node();
  }

  // Takes a constant factor out of the tensor, and into the scale.
  [[nodiscard]] Tensor without_factor(Tensor tensor, double& scale) const {
    const auto [rest, factor] = with_factor(tensor);
    if (!rest || rest.shape() != tensor.shape()) return tensor;
    scale *= factor;
    return rest;
  }

  // With its last two axes swapped. An exporter may have swapped them with the others joined.
  [[nodiscard]] Tensor untransposed(Tensor tensor) const {
    const op::Transpose moved(source(tensor).is<Reshape>() ? source(source(tensor)[0]) : Node());
    const bool is_joined = moved.axes().integers() == Axes{0, 2, 1} &&
                           Tensor(moved).extent(-1) == tensor.extent(-1) &&
                           Tensor(moved).extent(-2) == tensor.extent(-2);
    if (!is_joined) return move_axis(tensor, -1, -2);
    Shape shape = tensor.shape();
    std::swap(shape[shape.size() - 2], shape.back());
    return reshape(moved.input(), shape);
  }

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
    if (rank < 2 || product.a().dtype() != value.dtype() || product.b().dtype() != value.dtype())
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
  if (working_dtype(value.dtype()) != kFloat32) return {};
  const Recognizer recognizer(graph);
  for (const auto attempt : {&Recognizer::attention, &Recognizer::layer_norm, &Recognizer::gelu}) {
    if (value.dtype() != kFloat32 && attempt != &Recognizer::attention) break;
    // A constant may have given the result its leading axes.
    if (const Tensor whole = (recognizer.*attempt)(value))
      return reshape(whole, Tensor(value).shape());
  }
  return {};
}

}  // namespace tenon::graph
