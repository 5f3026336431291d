// Each operator is one function from its call to its results.
#pragma once

#include <span>

#include "onnx/call.hpp"

namespace tenon::onnx {

struct Operator {
  constexpr Operator(std::string_view name, Tensor (*define)(Call&)) : name(name), one(define) {}
  constexpr Operator(std::string_view name, Tensors (*define)(Call&))
      : name(name), several(define) {}

  std::string_view name;
  Tensor (*one)(Call&) = nullptr;
  Tensors (*several)(Call&) = nullptr;
};

using Operators = std::span<const Operator>;

// One for each file.
Operators attention_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators loss_operators();
Operators norm_operators();
Operators product_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators sampling_operators();
Operators shape_operators();
Operators window_operators();

// Definitions that others build on.
Tensor arithmetic(Call& call, TenonKind kind, Tensor a, Tensor b);
Tensor average_pool(Call& call);
Tensor convolution(Call& call);
Tensor gather_elements(Tensor data, Tensor indices, int64_t axis);
Tensor gemm(Call& call);
Tensor global_average_pool(Call& call);
Tensor log_softmax(Tensor x, int64_t axis);
Tensor matrix_product(Call& call, Tensor a, Tensor b, DType dtype);
Tensor softmax(Call& call, int64_t opset);
Tensor take(Tensor data, Tensor indices, int64_t axis);

// helpers.cpp

// An Error unless it holds floats.
Tensor floats(Tensor x);

// The same, in the dtype that it is computed in.
Tensor working(Tensor x);

Tensor as_scalar(Tensor x);

// A vector, shaped to broadcast along an axis of x.
Tensor along(Tensor vector, Tensor x, int64_t axis);

// Each of the axes of x once, none negative.
Axes distinct_axes(Tensor x, Axes axes);

Tensor without_axes(Tensor x, const Axes& axes);
Tensor with_axis(Tensor x, int64_t axis);
Tensor matrix_at(Tensor x, int64_t axis);

// An index that may count from the end. The run fails unless it is in range.
Scalar from_either_end(Scalar index, const Extent& extent);

Scalar is_infinite(Scalar x);
Scalar log1p(Scalar x);

}  // namespace tenon::onnx
