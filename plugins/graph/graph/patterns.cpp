#include "graph/patterns.hpp"

#include <algorithm>
#include <tenon/draft/search.hpp>

namespace tenon::graph {
namespace {

bool has_primitives(Graph graph) {
  return contains(graph.body(), [](Node node) {
    return node.category() == "value" && !node.is<op::Concatenate, op::Softmax>() &&
           has_service(node, TENON_INFERRER);
  });
}

}  // namespace

Node rewrite_graphs(Node module, const std::function<Node(Node, const Rewriter&)>& rule) {
  return map_graphs(module, [&](Graph graph) {
    if (!has_primitives(graph)) return graph;
    Rewriter rewriter;
    return rewriter.rewrite(graph, [&](Node value) {
      const auto is_plain = [](Node tensor) { return tensor.type().is<TensorType>(); };
      const bool is_typed = !value.type().is<op::Unknown>();
      return is_typed && std::ranges::all_of(tensors_in(value), is_plain) ? rule(value, rewriter)
                                                                          : Node();
    });
  });
}

bool is_map_of(Node value, const std::function<Scalar(Scalar)>& formula) {
  const op::Map each(value);
  return each.inputs().size() == 1 && each[1].dtype().is_float() &&
         equal(each.formula(), op::Map(elementwise(each[1], formula)).formula());
}

bool is_cast(Node value) {
  const op::Map map(value);
  return map.inputs().size() == 1 && map[1].dtype() != map.dtype() &&
         equal(map.formula(), op::Map(converted(map[1], map.dtype())).formula());
}

std::optional<std::pair<Tensor, Tensor>> operands_of(TenonKind kind, Node value) {
  const op::Map each(value);
  // Floats of 16 bits are computed in 32.
  const bool is_narrow = working_dtype(each.dtype()) != each.dtype();
  const auto uncast = [&](Node part) { return is_narrow && part.is<Cast>() ? part[0] : part; };
  const Node formula = uncast(each.formula());
  if (formula.kind() != kind || each.inputs().size() != 2) return std::nullopt;
  for (const int64_t side : {0, 1}) {
    const op::Element element(uncast(formula[side]));
    if (element.input().constant() != side || (is_narrow && element.dtype() != each.dtype()))
      return std::nullopt;
  }
  return std::pair<Tensor, Tensor>(each[1], each[2]);
}

std::optional<double> number_in(Tensor tensor) {
  if (!tensor.is<Blob>() || tensor.count() != 1) return std::nullopt;
  return tensor.numbers()[0];
}

std::string_view activation_of(Node value) {
  if (is_map_of(value, [](Scalar x) { return most(0, x); })) return "relu";
  return is_map_of(value, [](Scalar x) { return clamped(x, 0, 6); }) ? "relu6" : "";
}

bool is_by_channel(Tensor tensor, Tensor of) {
  const Extent count = count_of(tensor.shape());
  return tensor.rank() <= of.rank() &&
         (count == 1 || (count == tensor.extent(-1) && count == of.extent(-1)));
}

bool moves_nothing(Tensor input, const Axes& axes) {
  Axes long_ones = axes;
  std::erase_if(long_ones, [&](int64_t axis) { return input.extent(axis) == 1; });
  return std::ranges::is_sorted(long_ones);
}

Node merged_movements(Node value, const Rewriter& graph) {
  const Node source = graph.producer(value[0]);
  if (value.is<Reshape>()) {
    const Tensor input = source.is<Reshape>() ? source[0] : value[0];
    const Shape shape = Tensor(value).shape();
    const bool gains = source.is<Reshape>() || input.shape() == shape ||
                       (input.is_known() && Tensor(value).count());
    return gains ? reshape(input, shape) : Tensor();
  }
  const op::Transpose outer(value);
  const op::Transpose inner(source);
  if (!outer || !inner) return {};
  Axes axes;
  for (const int64_t axis : outer.axes().integers()) axes.push_back(inner.axes()[axis].integer());
  return transpose(inner.input(), axes);
}

Tensor as_dense(op::Product product) {
  const int64_t last = Tensor(product).rank() - 1;
  const Axes roles = product.a_axes().integers();
  const Axes columns = product.b_axes().integers();
  if (last < 0 || product.dtype() != kFloat32 || product.a().dtype() != kFloat32 ||
      product.b().dtype() != kFloat32 || !std::ranges::is_permutation(columns, Axes{-1, last})) {
    return {};
  }
  Axes wanted = all_axes(last);
  wanted.push_back(-1);
  if (!std::ranges::is_permutation(roles, wanted)) return {};
  for (int64_t& axis : wanted) axis = std::ranges::find(roles, axis) - roles.begin();
  const Tensor filter = transpose(product.b(), columns[0] == -1 ? Axes{1, 0} : Axes{0, 1});
  return made<op::Convolve>(
      {transpose(product.a(), wanted), filter, Node(), list(), list()},
      {{op::Convolve::Key::strides, list()}, {op::Convolve::Key::dilations, list()}});
}

Tensor with_bias(op::Convolve convolution, Tensor offsets) {
  const Shape channels{Tensor(convolution).extent(-1)};
  Tensor bias = broadcast_to(reshape(offsets, {count_of(offsets.shape())}), channels);
  if (convolution.bias()) bias = elementwise(Add::kKind, convolution.bias(), bias);
  return convolution.with_operand(op::Convolve::Slot::bias, bias);
}

}  // namespace tenon::graph
