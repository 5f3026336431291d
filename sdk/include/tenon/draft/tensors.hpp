// Making the operators of the `nn` plugin, each with its inferred type. Link tenon::tensors.
//
//   const Tensor largest = fold("max", x, {1});
//   const Tensor lowered = elementwise(x, largest, [](Scalar a, Scalar b) { return a - b; });
//
// The results are trees of values, which a Rewriter (graph_rewriter.hpp) binds to variables.
#pragma once

#include <functional>
#include <tenon/draft/formulas.hpp>
#include <tenon/draft/graph_services.hpp>
#include <tenon/draft/kinds/nn.hpp>

namespace tenon::tensors {

namespace op = kinds::nn;

using Axes = std::vector<int64_t>;

// A value of a tensor type, or none.
struct Tensor : Node {
  Tensor(Node value = {}) : Node(value) {}

  [[nodiscard]] Shape shape() const { return to_shape(shape_of(*this)); }
  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(shape_of(*this).size()); }

  // A negative axis counts from the end. Both throw an Error if there is no such axis.
  [[nodiscard]] int64_t axis(int64_t number) const;
  [[nodiscard]] Extent extent(int64_t number) const;

  // Nothing if an extent is symbolic.
  [[nodiscard]] std::optional<int64_t> count() const { return count_of(shape()).constant(); }

  // Whether its elements are known while compiling, as numbers or in terms of symbols.
  [[nodiscard]] bool is_known() const { return is<Blob, op::Extents>(); }

  // The elements of one that is known. Only a blob has `numbers`.
  [[nodiscard]] Shape extents() const;
  [[nodiscard]] std::vector<double> numbers() const;
};

using Tensors = std::vector<Tensor>;

// 0, 1, ... below the count.
Axes all_axes(int64_t count);

// Any operator that has an inferrer: made<op::Sort>({x}).
template <typename View>
Tensor made(Nodes operands, Attrs attrs = {}) {
  return with_inferred_type(View::make(std::move(operands), std::move(attrs)));
}

Tensor constant(const std::vector<double>& numbers, const Shape& shape, DType dtype);
Tensor from_extents(const Shape& elements, const Shape& shape, DType dtype = kInt64);
Tensor filled(const Shape& shape, Scalar value, DType dtype);

// The formula sees each input in its working dtype. Where none is given, the result has that of the
// first input that is not boolean, unless the formula is a condition.
Tensor elementwise(const Tensors& inputs, DType dtype,
                   const std::function<Scalar(const Scalars&)>& formula);
Tensor elementwise(Tensor a, const std::function<Scalar(Scalar)>& formula);
Tensor elementwise(Tensor a, Tensor b, const std::function<Scalar(Scalar, Scalar)>& formula);
Tensor elementwise(Tensor a, Tensor b, Tensor c,
                   const std::function<Scalar(Scalar, Scalar, Scalar)>& formula);
Tensor elementwise(TenonKind kind, Tensor a, Tensor b);
Tensor converted(Tensor x, DType dtype);

// One element of a result, as the formula of `tabulate` sees it.
class Point {
 public:
  // The tensors that the formula reads are appended to `inputs`.
  Point(const Shape& shape, Nodes& inputs);

  // The element as it is stored, or in its working dtype. The indices must be within its shape.
  Scalar raw(Tensor from, const Scalars& indices);
  Scalar read(Tensor from, const Scalars& indices);

  // The same for a tensor that broadcasts to the result.
  Scalar raw(Tensor from);
  Scalar read(Tensor from);

  // Combines term(i) for i in [start, stop), by "sum", "product", "max" or "min".
  Scalar total(std::string_view function, Scalar start, Scalar stop,
               const std::function<Scalar(Scalar)>& term);

  Scalars at;  // the position along each axis

 private:
  Nodes& inputs_;
  int64_t next_axis_;
};

Tensor tabulate(const Shape& shape, DType dtype, const std::function<Scalar(Point&)>& formula);

// Movements. None is made where it would change nothing.
Tensor reshape(Tensor x, const Shape& shape);
Tensor with_rank(Tensor x, int64_t rank);  // by leading extents of 1
Tensor transpose(Tensor x, const Axes& axes);
Tensor move_axis(Tensor x, int64_t from, int64_t to);
Tensor slice(Tensor x, const Shape& starts, const Shape& shape, const Axes& steps);
Tensor slice_axis(Tensor x, int64_t axis, const Extent& start, const Extent& count);
Tensor concatenate(const Tensors& parts, int64_t axis);
Tensor broadcast_to(Tensor x, const Shape& shape);

// "sum", "product", "max", "min" or "mean" over axes, which stay with the extent 1.
Tensor fold(std::string_view function, Tensor x, const Axes& axes);

// Multiplies matrices in the last two axes; the others broadcast.
Tensor matmul(Tensor a, Tensor b, DType dtype);

Tensor item(Node tuple, int64_t index);

}  // namespace tenon::tensors
