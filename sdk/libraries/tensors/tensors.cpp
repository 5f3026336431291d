#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <tenon/draft/tensors.hpp>
#include <tenon/scalars.hpp>

namespace tenon::tensors {
namespace {

Scalar element_of(size_t input, DType dtype, const Scalars& indices = {}) {
  Nodes operands{integer(static_cast<int64_t>(input))};
  for (const Scalar index : indices) operands.push_back(index.node());
  return Scalar(op::Element::make(operands, {}, data_type(dtype)));
}

Scalar position_along(int64_t axis, DType dtype) {
  return Scalar(op::Position::make({integer(axis)}, {}, data_type(dtype)));
}

Scalar widened(Scalar value) { return value.to(working_dtype(value.dtype())); }

}  // namespace

int64_t Tensor::axis(int64_t number) const {
  if (number >= -rank() && number < rank()) return number < 0 ? number + rank() : number;
  throw Error(fmt::format("the shape {} has no axis {}", to_text(shape()), number));
}

Extent Tensor::extent(int64_t number) const { return Extent(shape_of(*this)[axis(number)]); }

Shape Tensor::extents() const {
  if (const op::Extents symbolic{*this}) return to_shape(symbolic.items());
  if (dtype().is_float()) throw Error("integers are needed here, and not " + dtype().name());
  Shape elements;
  for (size_t at = 0; at < text().size(); at += dtype().bytes())
    elements.emplace_back(load_integer(&text()[at], dtype()));
  return elements;
}

std::vector<double> Tensor::numbers() const {
  const std::string_view bytes = text();
  const DType element = dtype();
  std::vector<double> elements;
  for (size_t at = 0; at < bytes.size(); at += element.bytes())
    elements.push_back(load_number(&bytes[at], element));
  return elements;
}

Axes all_axes(int64_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Tensor constant(const std::vector<double>& numbers, const Shape& shape, DType dtype) {
  std::vector<char> bytes(numbers.size() * dtype.bytes());
  for (size_t index = 0; index < numbers.size(); ++index) {
    char* const at = &bytes[index * dtype.bytes()];
    dtype.is_float() ? store_float(at, dtype, numbers[index])
                     : store_integer(at, dtype, static_cast<int64_t>(numbers[index]));
  }
  return blob(tensor_type(to_list(shape), dtype), std::span<const char>(bytes));
}

Tensor from_extents(const Shape& elements, const Shape& shape, DType dtype) {
  const Node type = tensor_type(to_list(shape), dtype);
  std::vector<char> bytes(elements.size() * dtype.bytes());
  for (size_t index = 0; index < elements.size(); ++index) {
    const std::optional<int64_t> number = elements[index].constant();
    if (!number) return op::Extents::make({to_list(elements)}, {}, type);
    store_integer(&bytes[index * dtype.bytes()], dtype, *number);
  }
  return blob(type, std::span<const char>(bytes));
}

Tensor filled(const Shape& shape, Scalar value, DType dtype) {
  return tabulate(shape, dtype, [&](Point& /*point*/) { return value; });
}

Tensor elementwise(const Tensors& inputs, DType dtype,
                   const std::function<Scalar(const Scalars&)>& formula) {
  Scalars elements;
  DType own = kBool;
  Shape shape;
  for (const Tensor input : inputs) {
    elements.push_back(widened(element_of(elements.size(), input.dtype())));
    if (own.is_bool()) own = input.dtype();
    shape = broadcast_shapes(shape, input.shape());
  }
  const Scalar result = formula(elements);
  if (dtype.is_void()) dtype = result.dtype().is_bool() ? kBool : own;
  Nodes operands{result.to(dtype).node()};
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  return op::Map::make(operands, {}, tensor_type(to_list(shape), dtype));
}

Tensor elementwise(Tensor a, const std::function<Scalar(Scalar)>& formula) {
  return elementwise({a}, kVoid, [&](const Scalars& x) { return formula(x[0]); });
}

Tensor elementwise(Tensor a, Tensor b, const std::function<Scalar(Scalar, Scalar)>& formula) {
  return elementwise({a, b}, kVoid, [&](const Scalars& x) { return formula(x[0], x[1]); });
}

Tensor elementwise(Tensor a, Tensor b, Tensor c,
                   const std::function<Scalar(Scalar, Scalar, Scalar)>& formula) {
  return elementwise({a, b, c}, kVoid, [&](const Scalars& x) { return formula(x[0], x[1], x[2]); });
}

Tensor elementwise(TenonKind kind, Tensor a, Tensor b) {
  return elementwise(a, b, [&](Scalar x, Scalar y) { return apply(kind, x, y); });
}

Tensor converted(Tensor x, DType dtype) {
  return x.dtype() == dtype ? x : elementwise({x}, dtype, [](const Scalars& of) { return of[0]; });
}

Point::Point(const Shape& shape, Nodes& inputs) : inputs_(inputs), next_axis_(std::ssize(shape)) {
  const DType dtype = count_of(shape).highest() <= INT32_MAX ? kInt32 : kInt64;
  for (const int64_t axis : all_axes(next_axis_)) at.push_back(position_along(axis, dtype));
}

Scalar Point::raw(Tensor from, const Scalars& indices) {
  const size_t input = std::find(inputs_.begin(), inputs_.end(), from) - inputs_.begin();
  if (input == inputs_.size()) inputs_.push_back(from);
  return element_of(input, from.dtype(), indices);
}

Scalar Point::raw(Tensor from) {
  if (from.rank() > std::ssize(at)) throw Error("an operand has more axes than the result");
  Scalars indices(at.end() - from.rank(), at.end());
  for (const int64_t axis : all_axes(from.rank())) {
    if (from.extent(axis) == 1) indices[axis] = 0;
  }
  return raw(from, indices);
}

Scalar Point::read(Tensor from, const Scalars& indices) { return widened(raw(from, indices)); }
Scalar Point::read(Tensor from) { return widened(raw(from)); }

Scalar Point::total(std::string_view function, Scalar start, Scalar stop,
                    const std::function<Scalar(Scalar)>& term) {
  const DType dtype = common_dtype(start, stop);
  const int64_t axis = next_axis_++;
  const Scalar each = term(position_along(axis, dtype));
  return Scalar(op::Total::make(
      {start.to(dtype).node(), stop.to(dtype).node(), each.node()},
      {{op::Total::Key::axis, integer(axis)}, {op::Total::Key::function, str(function)}}));
}

Tensor tabulate(const Shape& shape, DType dtype, const std::function<Scalar(Point&)>& formula) {
  Nodes operands;
  Point point(shape, operands);
  const Node result = formula(point).to(dtype).node();
  const Node extents = to_list(shape);
  operands.insert(operands.begin(), {extents, result});
  return op::Tabulate::make(operands, {}, tensor_type(extents, dtype));
}

Tensor reshape(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const std::optional<int64_t> count = count_of(shape).constant();
  const bool is_negative =
      std::ranges::any_of(shape, [](const Extent& each) { return each.highest() < 0; });
  if (is_negative || (count && x.count() && count != x.count())) {
    throw Error(fmt::format("the shape {} cannot become {}", to_text(x.shape()), to_text(shape)));
  }
  Draft same_elements(x.is_known() && count ? Draft(x) : Draft(Reshape::kKind));
  if (same_elements.kind == Reshape::kKind) same_elements.operands = {x};
  same_elements.type = tensor_type(to_list(shape), x.dtype());
  return same_elements.make();
}

Tensor with_rank(Tensor x, int64_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), std::max<int64_t>(rank - x.rank(), 0), 1);
  return reshape(x, shape);
}

Tensor transpose(Tensor x, const Axes& axes) {
  if (axes == all_axes(x.rank())) return x;
  return made<op::Transpose>({x}, {{op::Transpose::Key::axes, integer_list(axes)}});
}

Tensor move_axis(Tensor x, int64_t from, int64_t to) {
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + x.axis(from));
  axes.insert(axes.begin() + x.axis(to), x.axis(from));
  return transpose(x, axes);
}

Tensor slice(Tensor x, const Shape& starts, const Shape& shape, const Axes& steps) {
  if (shape == x.shape() && starts == Shape(shape.size(), 0) && steps == Axes(shape.size(), 1))
    return x;
  return made<op::Slice>({x, to_list(starts), to_list(shape)},
                         {{op::Slice::Key::steps, integer_list(steps)}});
}

Tensor slice_axis(Tensor x, int64_t axis, const Extent& start, const Extent& count) {
  Shape starts(x.rank(), 0);
  Shape shape = x.shape();
  starts[x.axis(axis)] = start;
  shape[x.axis(axis)] = count;
  return slice(x, starts, shape, Axes(x.rank(), 1));
}

Tensor concatenate(const Tensors& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return made<op::Concatenate>({parts.begin(), parts.end()},
                               {{op::Concatenate::Key::axis, integer(parts.at(0).axis(axis))}});
}

Tensor broadcast_to(Tensor x, const Shape& shape) {
  if (broadcast_shapes(x.shape(), shape) != shape) {
    throw Error(
        fmt::format("the shape {} does not broadcast to {}", to_text(x.shape()), to_text(shape)));
  }
  if (count_of(shape) == count_of(x.shape())) return reshape(x, shape);
  return tabulate(shape, x.dtype(), [&](Point& point) { return point.raw(x); });
}

Tensor fold(std::string_view function, Tensor x, const Axes& axes) {
  Axes sorted;
  for (const int64_t axis : all_axes(x.rank())) {
    if (std::ranges::any_of(axes, [&](int64_t each) { return x.axis(each) == axis; }))
      sorted.push_back(axis);
  }
  if (sorted.empty()) return x;
  return made<op::Fold>(
      {x}, {{op::Fold::Key::function, str(function)}, {op::Fold::Key::axes, integer_list(sorted)}});
}

Tensor matmul(Tensor a, Tensor b, DType dtype) {
  if (a.rank() < 2 || b.rank() < 2) throw Error("the operands of a product need two axes or more");
  const int64_t rank = std::max(a.rank(), b.rank());
  const auto roles = [&](Tensor of, int64_t summed) {
    Axes axes = all_axes(of.rank());
    for (int64_t& axis : axes) axis += rank - of.rank();
    axes[of.axis(summed)] = -1;
    return integer_list(axes);
  };
  return made<op::Product>({a, b}, {{op::Product::Key::a_axes, roles(a, -1)},
                                    {op::Product::Key::b_axes, roles(b, -2)},
                                    {op::Product::Key::out_dtype, str(dtype.name())}});
}

Tensor item(Node tuple, int64_t index) { return make(TupleGet::kKind, {tuple, integer(index)}); }

}  // namespace tenon::tensors
