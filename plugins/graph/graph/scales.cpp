// A batch norm is a scale and an offset for each channel. After a convolution, or a product with
// weights, both become part of its constants. That rounds once less than the model says.
#include <algorithm>
#include <cmath>

#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

// A layer keeps a packed copy of its weights. Larger ones stay in their file, and are packed as the
// product runs.
constexpr int64_t kMostWeights = 4 << 20;
constexpr int64_t kLargestCopiedModel = 128 << 20;

bool suits_a_layer(op::Product product) {
  const Tensor weights = product.b();
  return weights.is<Blob>() && Tensor(product).count() && weights.count() <= kMostWeights;
}

Tensor scaled(op::Convolve layer, TenonKind kind, Tensor factors) {
  const auto is_ordinary = [](double factor) { return std::isnormal(factor); };
  if (!std::ranges::all_of(factors.numbers(), is_ordinary)) return {};
  Shape by_filter(Tensor(layer.filter()).rank(), 1);
  by_filter[0] = count_of(factors.shape());
  Nodes operands = layer.operands();
  operands[op::Convolve::Slot::filter] =
      elementwise(kind, layer.filter(), reshape(factors, by_filter));
  if (layer.bias()) {
    operands[op::Convolve::Slot::bias] =
        elementwise(kind, layer.bias(), reshape(factors, {by_filter[0]}));
  }
  return layer.with_operands(operands);
}

Tensor with_constants_taken_in(Node value, const Rewriter& graph) {
  const TenonKind kind = op::Map(value).formula().kind();
  auto operands = operands_of(kind, value);
  if (!operands || value.dtype() != kFloat32) return {};
  auto& [result, constants] = *operands;
  if (result.is<Blob>() && (kind == Add::kKind || kind == Mul::kKind)) std::swap(result, constants);
  const op::Convolve layer(graph.producer(result));
  if (!layer.filter().is<Blob>() || layer.filter().dtype() != kFloat32 ||
      (layer.bias() && !layer.bias().is<Blob>()) || !graph.has_one_use(result) ||
      !constants.is<Blob>() || !is_by_channel(constants, result)) {
    return {};
  }
  if (kind == Add::kKind) return with_bias(layer, constants);
  if (kind == Sub::kKind)
    return with_bias(layer, elementwise(constants, [](Scalar x) { return -x; }));
  return kind == Mul::kKind || kind == Div::kKind ? scaled(layer, kind, constants) : Tensor();
}

}  // namespace

Node fold_scales(Node module) {
  int64_t bytes = 0;
  visit(module, [&](Node node) { bytes += node.is<Blob>() ? std::ssize(node.text()) : 0; });
  return rewrite_graphs(module, [&](Node value, const Rewriter& graph) -> Node {
    if (const Node constant = folded_unless_larger(value, graph)) return constant;
    const op::Product product(value);
    if (!product) return with_constants_taken_in(value, graph);
    return bytes <= kLargestCopiedModel && suits_a_layer(product) ? as_dense(product) : Tensor();
  });
}

}  // namespace tenon::graph
