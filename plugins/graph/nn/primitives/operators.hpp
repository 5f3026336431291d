// Each operator is either one definition, or a type and a nest. All throw an Error unless operands
// and attributes fit together.
#pragma once

#include <tenon/draft/builder.hpp>
#include <tenon/draft/definitions.hpp>

namespace tenon::nn::primitives {

using namespace tensors;

// formulas.cpp: the definition of each of these is one `nn.tabulate`.
Tensor define_map(op::Map node);
Tensor define_extents(op::Extents node);
Tensor define_transpose(op::Transpose node);
Tensor define_slice(op::Slice node);
Tensor define_fold(op::Fold node);
Tensor define_product(op::Product node);

// windows.cpp: likewise.
Tensor define_convolve(op::Convolve node);
Tensor define_pool(op::Pool node);

// composites.cpp
Tensor define_quantize(op::Quantize node);
Tensor define_dequantize(op::Dequantize node);
Tensor define_softmax(op::Softmax node);  // none if it is quantized
Tensor define_layer_norm(op::LayerNorm node);
Tensor define_gelu(op::Gelu node);
Tensor define_attention(op::Attention node);

// Attention's operands count from 0, and its result is 3. Swapping twice changes nothing.
Axes with_heads_swapped(int64_t rank);
bool is_swapped(op::Attention node, int64_t operand);
Tensor unswapped(op::Attention node, int64_t operand, Tensor tensor);

// The value, or 0 in a row that `zero_rows` leaves with no weights. Its largest score tells which.
Scalar unless_zero_row(op::Attention node, Scalar largest, Scalar value);

// Whether it is attention of matrices, to which no bias adds rows or keys by broadcasting.
bool has_plain_matrices(op::Attention node);

// tabulate.cpp
Node type_of_tabulate(op::Tabulate node);
Node type_of_recur(op::Recur node);

// With several `lanes`, totals of floats may be taken in another order.
void write_tabulate(op::Tabulate node, const Nodes& buffers, builder::Nest& nest, int64_t lanes);
void write_recur(op::Recur node, const Nodes& buffers, builder::Nest& nest, int64_t lanes);

// Loops over a shape, whose iterations are independent or not, and calls `body` with the counters.
void for_each_point(builder::Nest& nest, const Nodes& shape, bool are_independent,
                    const std::function<void(const Nodes&)>& body);

// totals.cpp
struct Total {
  std::string_view function;
  DType dtype;
  Node start;
  Node stop;
  std::function<Node(Node)> term;
};

// Gives the result. With several `lanes` it must start at 0, and is taken in another order.
Node write_total(builder::Nest& nest, const Total& total, int64_t lanes);

// attention.cpp: a nest for CPUs, in place of the definition.
bool suits_blocks(op::Attention node);
void write_attention(op::Attention node, const Nodes& buffers, builder::Nest& nest, int64_t lanes);

// copies.cpp
Node type_of_concatenate(op::Concatenate node);
Node type_of_scatter(op::Scatter node);
Node type_of_sort(op::Sort node);
void write_concatenate(op::Concatenate node, const Nodes& buffers, builder::Nest& nest);
void write_scatter(op::Scatter node, const Nodes& buffers, builder::Nest& nest);
void write_sort(op::Sort node, const Nodes& buffers, builder::Nest& nest);

}  // namespace tenon::nn::primitives
