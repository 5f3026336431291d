// Operators that pick elements, or put them in places.
#include <algorithm>
#include <cmath>

#include "onnx/operators/operators.hpp"

namespace tenon::onnx {
namespace {

// A start or an end of a slice, from `lowest` to `highest`.
Extent slice_bound(Call& call, Extent given, const Extent& extent, const Extent& lowest,
                   const Extent& highest) {
  // Exporters write a huge number for "to the end".
  constexpr int64_t kFarthest = int64_t{1} << 48;
  if (const auto number = given.constant()) given = std::clamp(*number, -kFarthest, kFarthest);
  const bool is_huge = given.lowest() >= INT32_MAX || given.highest() <= -INT32_MAX;
  if (is_huge && !extent.constant()) {
    call.assume_ordered(extent, most(given, 0 - given) - 1, "an extent is too large");
    return given.lowest() > 0 ? highest : lowest;
  }
  if (given.lowest() < 0 && given.highest() <= 0) {
    call.assume_ordered(given, -1, "a bound that counts from the end is 0");
    given = given + extent;
  } else {
    call.assume_ordered(0, given, "a bound that counts from the start is negative");
  }
  return least(most(given, lowest), highest);
}

Tensor sliced(Call& call) {
  const Tensor x = call[0];
  const auto bounds = [&](std::string_view name, size_t position) {
    const Axes listed = call.integers(name);
    return call.opset() < 10 ? Shape(listed.begin(), listed.end()) : call.extents(position);
  };
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Axes given = call.integers_or_input("axes", 3);
  const Axes axes = distinct_axes(x, given.empty() ? all_axes(std::ssize(starts)) : given);
  const Axes steps = call.optional(4) ? call.constants(4) : Axes(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "it needs as many starts, ends, axes and steps");
  Shape first(x.rank(), 0);
  Shape shape = x.shape();
  Axes strides(x.rank(), 1);
  for (size_t each = 0; each < axes.size(); ++each) {
    const int64_t axis = axes[each];
    const Extent extent = x.extent(axis);
    const int64_t step = std::clamp<int64_t>(steps[each], -INT32_MAX, INT32_MAX);
    require(step != 0, "a step is 0");
    const Extent last = step > 0 ? extent : extent - 1;
    first[axis] = slice_bound(call, starts[each], extent, 0, last);
    const Extent end = slice_bound(call, ends[each], extent, step > 0 ? 0 : -1, last);
    shape[axis] =
        most(ceil_div(step > 0 ? end - first[axis] : first[axis] - end, std::abs(step)), 0);
    strides[axis] = shape[axis].highest() <= 1 ? 1 : step;
  }
  return slice(x, first, shape, strides);
}

Tensor gather(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = x.axis(call.integer("axis", 0));
  if (!call[1].is<Blob>() || call[1].rank() != 0) return take(x, call[1], axis);
  const Extent index = call.single(1);
  const Extent start = index.highest() < 0 ? index + x.extent(axis) : index;
  call.assume_ordered(0, start, "its index is out of range");
  call.assume_ordered(start, x.extent(axis) - 1, "its index is out of range");
  return without_axes(slice_axis(x, axis, start, 1), {axis});
}

void require_within(Call& call, Tensor data, Tensor indices, int64_t axis) {
  require(data.rank() == indices.rank(), "its indices need as many axes as its data");
  for (const int64_t other : all_axes(data.rank())) {
    if (other != axis)
      call.assume_ordered(indices.extent(other), data.extent(other),
                          "its indices outreach its data");
  }
}

Tensor gathered_elements(Call& call) {
  const int64_t axis = call[0].axis(call.integer("axis", 0));
  require_within(call, call[0], call[1], axis);
  return gather_elements(call[0], call[1], axis);
}

Tensor gather_nd(Call& call) {
  const Tensor data = call[0];
  const Tensor indices = call[1];
  const int64_t batch = call.integer("batch_dims", 0);
  const int64_t depth = indices.extent(-1).constant().value_or(-1);
  const int64_t rows = indices.rank() - 1;
  require(batch >= 0 && batch <= rows && depth >= 0 && depth <= data.rank() - batch,
          "its indices do not fit its data");
  for (const int64_t axis : all_axes(batch))
    call.same(data.extent(axis), indices.extent(axis), "the batches");
  const Shape shape =
      joined(part_of(indices.shape(), 0, rows), part_of(data.shape(), batch + depth));
  return tabulate(shape, data.dtype(), [&](Point& point) {
    Scalars at = part_of(point.at, 0, batch);
    for (const int64_t level : all_axes(depth)) {
      const Scalar index = point.raw(indices, joined(part_of(point.at, 0, rows), {level}));
      at.push_back(from_either_end(index, data.extent(batch + level)));
    }
    return point.raw(data, joined(at, part_of(point.at, rows)));
  });
}

Tensor scattered(Call& call, Tensor indices, Tensor updates) {
  std::string_view function = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (function == "none") function = "replace";
  if (function == "add") function = "sum";
  if (function == "mul") function = "product";
  return made<op::Scatter>({call[0], indices, updates},
                           {{op::Scatter::Key::function, str(function)}});
}

Tensor scatter_nd(Call& call) {
  const Tensor indices = call[1];
  const Shape shape = joined(part_of(indices.shape(), 0, indices.rank() - 1),
                             part_of(call[0].shape(), indices.extent(-1).constant().value_or(0)));
  return scattered(call, indices, call.shaped(call[2], shape));
}

Tensor scatter_elements(Call& call) {
  const Tensor indices = call[1];
  const int64_t axis = call[0].axis(call.integer("axis", 0));
  require_within(call, call[0], indices, axis);
  const int64_t rank = indices.rank();
  const Tensor places = tabulate(joined(indices.shape(), {rank}), kInt64, [&](Point& point) {
    Scalar place = point.raw(indices, part_of(point.at, 0, rank));
    for (const int64_t other : all_axes(rank)) {
      if (other != axis) place = choose(equals(point.at.back(), other), point.at[other], place);
    }
    return place;
  });
  return scattered(call, places, call.shaped(call[2], indices.shape()));
}

// Where a position before or past the input reads from.
Scalar padded_from(std::string_view mode, Scalar place, const Extent& extent) {
  if (mode == "wrap") return floor_mod(place, most(extent, 1));
  if (mode != "reflect") return clamped(place, 0, extent - 1);
  const Scalar turned = floor_mod(place, most(extent * 2 - 2, 1));
  return least(turned, Scalar(extent * 2 - 2) - turned);
}

Tensor pad(Call& call) {
  Tensor x = call[0];
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const double stated = call.real("value", 0);
  const Axes listed = call.integers("pads");
  const Shape pads = call.opset() < 11 ? Shape(listed.begin(), listed.end()) : call.extents(1);
  const Axes axes = distinct_axes(x, call.optional(3) ? call.constants(3) : all_axes(x.rank()));
  require(pads.size() == axes.size() * 2, "it needs two amounts for each axis");
  Shape shape = x.shape();
  Shape before(x.rank(), 0);
  for (size_t each = 0; each < axes.size(); ++each) {
    const int64_t axis = axes[each];
    const Extent& after = pads[axes.size() + each];
    const Extent cut = 0 - least(pads[each], 0);
    const Extent kept = most(shape[axis] - cut + least(after, 0), 0);
    call.assume_ordered(0, shape[axis] + pads[each] + after, "it cuts off more than there is");
    x = slice_axis(x, axis, cut, kept);
    before[axis] = most(pads[each], 0);
    shape[axis] = shape[axis] + pads[each] + after;
    if (shape[axis] != kept && (mode != "constant" || !kept.constant()))
      call.assume_ordered(1, kept, "it pads an axis that is empty");
  }
  if (shape == x.shape()) return x;
  const bool has_filler = call.optional(2) && call[2].count() != 0;
  return tabulate(shape, x.dtype(), [&](Point& point) {
    const Scalar filler =
        (has_filler ? point.raw(as_scalar(call[2])) : Scalar(stated)).to(x.dtype());
    if (x.count() == 0) return filler;
    Scalars at = point.at;
    Scalar is_inside(boolean(true));
    for (const int64_t axis : all_axes(x.rank())) {
      if (shape[axis] == x.extent(axis)) continue;
      const Scalar place = at[axis] - before[axis];
      is_inside = is_inside && place >= 0 && place < x.extent(axis);
      at[axis] = padded_from(mode, place, x.extent(axis));
    }
    return mode == "constant" ? choose(is_inside, point.raw(x, at), filler) : point.raw(x, at);
  });
}

Tensor triangle(Call& call) {
  const Tensor x = call[0];
  const bool is_upper = call.flag("upper", true);
  return tabulate(x.shape(), x.dtype(), [&](Point& point) {
    const Scalar diagonal = point.at[x.axis(-1)] - point.at[x.axis(-2)];
    const Scalar k = call.optional(1) ? point.raw(as_scalar(call[1])) : Scalar(0);
    return choose(is_upper ? diagonal >= k : diagonal <= k, point.raw(x), 0);
  });
}

Tensor one_hot(Call& call) {
  const Tensor indices = converted(call[0], kInt64);
  const Tensor values = call.shaped(call[2], {2});
  const int64_t axis = with_axis(indices, 0).axis(call.integer("axis", -1));
  call.inputs[1] = as_scalar(call[1]);
  const Extent depth =
      call[1].dtype().is_float()
          ? Extent(static_cast<int64_t>(std::fmin(std::fmax(call.numbers(1)[0], -1), INT32_MAX)))
          : call.single(1);
  call.assume_ordered(0, depth, "its depth is negative");
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return tabulate(shape, values.dtype(), [&](Point& point) {
    const Scalar index =
        point.raw(indices, joined(part_of(point.at, 0, axis), part_of(point.at, axis + 1)));
    const Scalar is_hot = equals(choose(index < 0, index + depth, index), point.at[axis]);
    return choose(is_hot, point.raw(values, {1}), point.raw(values, {0}));
  });
}

Tensor reverse_sequence(Call& call) {
  const Tensor x = call[0];
  const int64_t batch = x.axis(call.integer("batch_axis", 1));
  const int64_t time = x.axis(call.integer("time_axis", 0));
  const Tensor lengths = call.shaped(call[1], {x.extent(batch)});
  return tabulate(x.shape(), x.dtype(), [&](Point& point) {
    const Scalar length = checked(point.raw(lengths, {point.at[batch]}), x.extent(time) + 1);
    Scalars at = point.at;
    at[time] = choose(at[time] < length, length - 1 - at[time], at[time]);
    return point.raw(x, at);
  });
}

}  // namespace

Tensor take(Tensor data, Tensor indices, int64_t axis) {
  const Shape shape = joined(joined(part_of(data.shape(), 0, axis), indices.shape()),
                             part_of(data.shape(), axis + 1));
  return tabulate(shape, data.dtype(), [&](Point& point) {
    const Scalar index = point.raw(indices, part_of(point.at, axis, axis + indices.rank()));
    const Scalars outer =
        joined(part_of(point.at, 0, axis), {from_either_end(index, data.extent(axis))});
    return point.raw(data, joined(outer, part_of(point.at, axis + indices.rank())));
  });
}

Tensor gather_elements(Tensor data, Tensor indices, int64_t axis) {
  return tabulate(indices.shape(), data.dtype(), [&](Point& point) {
    Scalars at = point.at;
    at[axis] = from_either_end(point.raw(indices), data.extent(axis));
    return point.raw(data, at);
  });
}

Operators indexing_operators() {
  static constexpr Operator kAll[] = {
      {"Gather", gather},
      {"GatherElements", gathered_elements},
      {"GatherND", gather_nd},
      {"OneHot", one_hot},
      {"Pad", pad},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"Slice", sliced},
      {"Trilu", triangle},
  };
  return kAll;
}

}  // namespace tenon::onnx
