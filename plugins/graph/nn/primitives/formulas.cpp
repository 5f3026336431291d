// Maps, movements, reductions and products, each as the formula of one element.
#include <algorithm>

#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

// Combines over each of these extents in turn, and hands `term` all the positions.
Scalar total_over(Point& point, std::string_view function, const Shape& extents,
                  const std::function<Scalar(const Scalars&)>& term, const Scalars& outer = {}) {
  if (outer.size() == extents.size()) return term(outer);
  return point.total(function, 0, extents[outer.size()], [&](Scalar position) {
    Scalars inner = outer;
    inner.push_back(position);
    return total_over(point, function, extents, term, inner);
  });
}

// The extents of a product's result, and those that it sums over.
struct ProductAxes {
  Shape result;
  Shape summed;
  std::vector<bool> is_summed_known;

  void add(Tensor operand, const Axes& axes) {
    constexpr int64_t kMostAxes = 64;
    require(std::ssize(axes) == operand.rank(), "an operand needs a number for each of its axes");
    for (const int64_t own : all_axes(operand.rank())) {
      const int64_t axis = axes[own];
      require(axis >= -kMostAxes && axis < kMostAxes, "there is no axis {}", axis);
      axis >= 0 ? keep(axis, operand.extent(own)) : sum(-1 - axis, operand.extent(own));
    }
  }

  void keep(size_t axis, const Extent& extent) {
    result.resize(std::max(result.size(), axis + 1), 1);
    result[axis] = broadcast_shapes({result[axis]}, {extent})[0];
  }

  void sum(size_t axis, const Extent& extent) {
    summed.resize(std::max(summed.size(), axis + 1), 1);
    is_summed_known.resize(summed.size());
    require(!is_summed_known[axis] || summed[axis] == extent,
            "the columns of the first operand must be as many as the rows of the second, but they "
            "are {} and {}",
            summed[axis].text(), extent.text());
    summed[axis] = extent;
    is_summed_known[axis] = true;
  }
};

}  // namespace

Tensor define_map(op::Map node) {
  const Nodes inputs = node.inputs();
  Shape shape;
  for (const Tensor input : inputs) shape = broadcast_shapes(shape, input.shape());
  return tabulate(shape, node.formula().dtype(), [&](Point& point) {
    return Scalar(rewrite(node.formula(), [&](Node part) {
      const op::Element element(part);
      if (!element) return part;
      const auto input = static_cast<size_t>(element.input().integer());
      require(input < inputs.size() && inputs[input].dtype() == element.dtype(),
              "it has no input {} of {}", element.input().integer(), element.dtype().name());
      return point.raw(inputs[input]).node();
    }));
  });
}

Tensor define_extents(op::Extents node) {
  const Shape shape = Tensor(node).shape();
  const Shape items = to_shape(node.items());
  require(node.dtype().is_integer() && count_of(shape) == items.size(),
          "its type must have an integer for each item");
  return tabulate(shape, node.dtype(), [&](Point& point) {
    Scalar index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) index = index * shape[axis] + point.at[axis];
    Scalar chosen = 0;
    for (size_t item = 0; item < items.size(); ++item)
      chosen = choose(equals(index, item), Scalar(items[item]).to(kInt64), chosen);
    return chosen;
  });
}

Tensor define_transpose(op::Transpose node) {
  const Tensor input = node.input();
  const Axes axes = node.axes().integers();
  require(std::ranges::is_permutation(axes, all_axes(input.rank())),
          "axes must list each axis of the operand once");
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(input.extent(axis));
  return tabulate(shape, input.dtype(), [&](Point& point) {
    Scalars indices(axes.size());
    for (size_t axis = 0; axis < axes.size(); ++axis) indices[axes[axis]] = point.at[axis];
    return point.raw(input, indices);
  });
}

Tensor define_slice(op::Slice node) {
  const Tensor input = node.input();
  const Shape starts = to_shape(node.starts());
  const Shape shape = to_shape(node.shape());
  const Axes steps = node.steps().integers();
  const size_t rank = input.rank();
  require(starts.size() == rank && shape.size() == rank && steps.size() == rank,
          "it needs a start, an extent and a step for each axis");
  return tabulate(shape, input.dtype(), [&](Point& point) {
    Scalars indices;
    for (const int64_t axis : all_axes(input.rank())) {
      const Extent last = starts[axis] + (shape[axis] - 1) * steps[axis];
      const bool is_outside = least(starts[axis], last).highest() < 0 ||
                              (most(starts[axis], last) - input.extent(axis)).lowest() >= 0;
      require(shape[axis].highest() >= 0 && (shape[axis].lowest() < 1 || !is_outside),
              "it leaves its input along axis {}", axis);
      indices.push_back(point.at[axis] * steps[axis] + starts[axis]);
    }
    return point.raw(input, indices);
  });
}

Tensor define_fold(op::Fold node) {
  const Tensor input = node.input();
  const std::string_view function = node.function().text();
  Shape shape = input.shape();
  Shape folded;
  Axes axes;
  for (const Node axis : node.axes()) {
    require(std::ranges::count(axes, input.axis(axis.integer())) == 0, "it names an axis twice");
    folded.push_back(std::exchange(shape[axes.emplace_back(input.axis(axis.integer()))], 1));
  }
  const bool is_mean = function == "mean";
  require(!is_mean || !input.dtype().is_bool(), "booleans have no mean");
  return tabulate(shape, input.dtype(), [&](Point& point) {
    const Scalar total =
        total_over(point, is_mean ? "sum" : function, folded, [&](const Scalars& positions) {
          Scalars indices = point.at;
          for (size_t each = 0; each < axes.size(); ++each) indices[axes[each]] = positions[each];
          const Scalar term = point.read(input, indices);
          return is_mean && term.dtype().is_signed() ? term.to(kInt64) : term;
        });
    return is_mean ? total / count_of(folded) : total;
  });
}

Tensor define_product(op::Product node) {
  const std::optional<DType> dtype = DType::parse(node.out_dtype().text());
  require(dtype && dtype->lanes == 1 && (dtype->is_integer() || dtype->is_float()),
          "it gives numbers, and '{}' is no dtype of those", node.out_dtype().text());
  ProductAxes axes;
  axes.add(node.a(), node.a_axes().integers());
  axes.add(node.b(), node.b_axes().integers());
  const DType sum = dtype->is_integer() && dtype->bits < 32 ? kInt32 : working_dtype(*dtype);
  return tabulate(axes.result, *dtype, [&](Point& point) {
    return total_over(point, "sum", axes.summed, [&](const Scalars& levels) {
      const auto factor = [&](Tensor from, Node numbers) {
        Scalars indices;
        for (const int64_t axis : numbers.integers()) {
          const bool is_broadcast = from.extent(std::ssize(indices)) == 1;
          indices.push_back(is_broadcast ? 0 : axis < 0 ? levels[-1 - axis] : point.at[axis]);
        }
        return point.raw(from, indices).to(sum);
      };
      const Scalar first = factor(node.a(), node.a_axes());
      return first * factor(node.b(), node.b_axes());
    });
  });
}

}  // namespace tenon::nn::primitives
