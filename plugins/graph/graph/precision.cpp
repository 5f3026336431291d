// Rounds the factors of products and convolutions to 16 bits. Their sums stay in float32.
#include "graph/precision.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tenon/draft/search.hpp>
#include <tenon/scalars.hpp>

#include "graph/patterns.hpp"

namespace tenon::graph {
namespace {

// A TFLite layer of floats, as the primitive that can take narrower ones; none for anything else.
Tensor as_primitive(Node layer) {
  if (!layer.is<op::Conv2d, op::DepthwiseConv2d, op::FullyConnected>() || layer.dtype() != kFloat32)
    return {};
  const std::string_view activation = layer.attr("activation").text();
  if (activation != "none" && activation != "relu" && activation != "relu6") return {};
  Tensor input = layer[0];
  Tensor filter = layer[1];
  if (layer.is<op::DepthwiseConv2d>()) filter = transpose(filter, {3, 1, 2, 0});
  Nodes before;
  Nodes places;
  if (layer.is<op::FullyConnected>()) {
    const Extent depth = filter.extent(-1);
    input = reshape(input, {floor_div(count_of(input.shape()), depth), depth});
  } else {
    before = {layer.attr("padding")[0], layer.attr("padding")[1]};
    places = {shape_of(layer)[1], shape_of(layer)[2]};
  }
  const auto or_empty = [&](std::string_view key) { return list(layer.attr(key).operands()); };
  const Tensor sums = made<op::Convolve>(
      {input, filter, layer[2], list(before), list(places)},
      {{op::Convolve::Key::strides, or_empty("strides")},
       {op::Convolve::Key::dilations, or_empty("dilations")},
       {op::Convolve::Key::groups, floor_div(input.extent(-1), filter.extent(-1)).node()}});
  const Tensor result = activation == "none" ? sums : elementwise(sums, [&](Scalar x) {
    return activation == "relu" ? most(0, x) : clamped(x, 0, 6);
  });
  return reshape(result, Tensor(layer).shape());
}

class Narrower {
 public:
  Narrower(DType dtype, const Rewriter& graph) : dtype_(dtype), graph_(graph) {}

  [[nodiscard]] Node operator()(Node value) const {
    const size_t count = value.is<op::Attention>() ? 3 : 2;
    if (!value.is<op::Product, op::Convolve, op::Attention>() || value.dtype() != kFloat32)
      return {};
    Nodes operands = value.operands();
    for (Node& factor : std::span(operands).first(count)) {
      factor = factor.dtype() == kFloat32 ? narrowed(factor) : Tensor();
      if (!factor) return {};
    }
    Node result = value.with_operands(operands);
    if (value.is<op::Convolve>())
      result = result.with_attr(op::Convolve::Key::out_dtype, str(kFloat32.name()));
    return converted(with_inferred_type(result), kFloat32);
  }

 private:
  // The rounding moves up past reshapes and transposes, to where the numbers are computed.
  [[nodiscard]] Tensor narrowed(Tensor factor) const {
    if (factor.is<Blob>()) return rounded_weights(factor);
    const Node source = graph_.producer(factor);
    if (is_cast(source) && source[1].dtype() == dtype_) return source[1];
    const bool is_moved =
        source.is<Reshape>() ||
        (source.is<op::Transpose>() && graph_.has_one_use(factor) && graph_.producer(source[0]));
    if (!is_moved) return converted(factor, dtype_);
    const Tensor before = narrowed(source[0]);
    if (!before) return {};
    return source.is<Reshape>() ? reshape(before, factor.shape())
                                : transpose(before, op::Transpose(source).axes().integers());
  }

  // None if one would overflow.
  [[nodiscard]] Tensor rounded_weights(Tensor weights) const {
    std::vector<uint16_t> bits(*weights.count());
    const char* from = weights.text().data();
    for (uint16_t& to : bits) {
      const double weight = load_number(from, kFloat32);
      store_float(&to, dtype_, weight);
      if (std::isinf(load_number(&to, dtype_)) && !std::isinf(weight)) {
        remark(current_location(), fmt::format("an operator stays in float32: its weight {} does "
                                               "not fit {}",
                                               weight, dtype_.name()));
        return {};
      }
      from += kFloat32.bytes();
    }
    return blob(tensor_type(shape_of(weights), dtype_), std::span<const uint16_t>(bits));
  }

  DType dtype_;
  const Rewriter& graph_;
};

// Each conversion comes right after what it converts, where a back end can fuse the two.
Graph with_early_conversions(Graph graph) {
  NodeSet bound;
  std::unordered_map<Node, Nodes> conversions;
  Nodes others;
  for (const Node statement : graph.body()) {
    const Let binding(statement);
    if (is_cast(binding.value()) && bound.contains(binding.value()[1])) {
      conversions[binding.value()[1]].push_back(statement);
    } else {
      others.push_back(statement);
    }
    if (binding) bound.insert(binding.var());
  }
  Nodes ordered;
  const std::function<void(Node)> place = [&](Node statement) {
    ordered.push_back(statement);
    if (statement.is<Let>()) std::ranges::for_each(conversions[statement[0]], place);
  };
  std::ranges::for_each(others, place);
  return Graph(graph.with_operand(Graph::Slot::body, seq(ordered)));
}

// What the later passes would fold into the weights, or recognize, must be so before any rounding.
Node with_final_weights(Node module) {
  if (contains(module, [](Node node) { return node.kind_name().starts_with("relax."); }))
    module = run_passes({"expand-relax"}, module);
  module = map_graphs(module, [](Graph graph) { return Rewriter().rewrite(graph, as_primitive); });
  return run_passes({"recognize", "choose-layouts", "fuse-quantized", "fold-scales"}, module);
}

}  // namespace

Node with_precision(Node module, DType dtype) {
  const Node narrow = rewrite_graphs(
      with_final_weights(module),
      [&](Node value, const Rewriter& graph) { return Narrower(dtype, graph)(value); });
  return map_graphs(narrow, with_early_conversions);
}

}  // namespace tenon::graph
