#include <algorithm>
#include <cmath>

#include "onnx/operators/operators.hpp"

namespace tenon::onnx {

Tensor floats(Tensor x) {
  require(x.dtype().is_float(), "it takes floats, and not {}", x.dtype().name());
  return x;
}

Tensor working(Tensor x) { return converted(floats(x), working_dtype(x.dtype())); }

Tensor as_scalar(Tensor x) {
  require(x.count() == 1, "an input must be one number, but has the shape {}", to_text(x.shape()));
  return reshape(x, {});
}

Tensor along(Tensor vector, Tensor x, int64_t axis) {
  if (vector.count() == 1) return reshape(vector, {});
  require(vector.rank() == 1, "an input must have one axis, but has {}", vector.rank());
  Shape shape(x.rank() - x.axis(axis), 1);
  shape[0] = vector.extent(0);
  require(shape[0] == x.extent(axis), "an input must have {} elements, but has {}",
          x.extent(axis).text(), shape[0].text());
  return reshape(vector, shape);
}

Axes distinct_axes(Tensor x, Axes axes) {
  for (int64_t& axis : axes) axis = x.axis(axis);
  require(std::set(axes.begin(), axes.end()).size() == axes.size(), "it names an axis twice");
  return axes;
}

Tensor without_axes(Tensor x, const Axes& axes) {
  Shape shape;
  for (const int64_t axis : all_axes(x.rank())) {
    if (std::ranges::none_of(axes, [&](int64_t each) { return x.axis(each) == axis; }))
      shape.push_back(x.extent(axis));
  }
  return reshape(x, shape);
}

Tensor with_axis(Tensor x, int64_t axis) {
  require(axis >= 0 && axis <= x.rank(), "the shape {} has too few axes", to_text(x.shape()));
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor matrix_at(Tensor x, int64_t axis) {
  return reshape(x, {count_of(x.shape(), 0, axis), count_of(x.shape(), axis)});
}

Scalar from_either_end(Scalar index, const Extent& extent) {
  require(index.dtype().is_signed(), "indices must be signed integers");
  return checked(choose(index < 0, index + extent, index), extent);
}

Scalar is_infinite(Scalar x) { return equals(apply(Abs::kKind, x), HUGE_VAL); }

Scalar log1p(Scalar x) { return apply(find_kind("math.log1p"), x); }

}  // namespace tenon::onnx
