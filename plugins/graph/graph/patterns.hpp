// What several passes look for.
#pragma once

#include <optional>
#include <utility>

#include "graph/passes.hpp"

namespace tenon::graph {

// Whether the value is an `nn.map` of one input with just this formula.
bool is_map_of(Node value, const std::function<Scalar(Scalar)>& formula);

// Whether the value is an `nn.map` that only changes its input's dtype.
bool is_cast(Node value);

// The two inputs, if the value is an `nn.map` that only applies this kind to them.
std::optional<std::pair<Tensor, Tensor>> operands_of(TenonKind kind, Node value);

// The only element of a blob that has one.
std::optional<double> number_in(Tensor tensor);

// "relu" or "relu6" for such a map; else empty.
std::string_view activation_of(Node value);

// Whether it varies along no axis but its last, where it has 1 or all of `of`'s elements.
bool is_by_channel(Tensor tensor, Tensor of);

// Whether a transpose leaves all elements where they are.
bool moves_nothing(Tensor input, const Axes& axes);

// A rule: one transpose for two, and one reshape for two.
Node merged_movements(Node value, const Rewriter& graph);

// A product with a matrix of weights, as a convolution over no axes; or none.
Tensor as_dense(op::Product product);

// The convolution with this added to its bias.
Tensor with_bias(op::Convolve convolution, Tensor offsets);

}  // namespace tenon::graph
