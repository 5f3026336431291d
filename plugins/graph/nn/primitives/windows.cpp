// Convolutions and pooling, over any number of axes. Channels come last.
#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

// A window's walk along one axis.
struct Walk {
  Extent input;
  Extent taps;
  Extent before;
  int64_t stride;
  int64_t dilation;

  // How many taps at this position lie below a place of the input.
  [[nodiscard]] Scalar taps_below(Scalar position, const Extent& place) const {
    const Scalar distance = Scalar(place + before + dilation - 1) - position * stride;
    return clamped(floor_div(distance, dilation), 0, taps);
  }
};

using TapTerm = std::function<Scalar(const Scalars& places, const Scalars& taps)>;

class Window {
 public:
  template <typename View>
  Window(View node, const Shape& taps) : extents_(to_shape(node.extents())) {
    const Tensor input = node.input();
    const size_t count = taps.size();
    require(extents_.size() == count && node.before().size() == count &&
                node.strides().size() == count && node.dilations().size() == count &&
                input.rank() > std::ssize(taps),
            "its window has {} axes, which its input and its lists must have too", count);
    first_axis_ = input.rank() - 1 - std::ssize(taps);
    for (size_t axis = 0; axis < count; ++axis) {
      const Walk walk{input.shape()[first_axis_ + axis], taps[axis], Extent(node.before()[axis]),
                      node.strides()[axis].integer(), node.dilations()[axis].integer()};
      require(walk.stride > 0 && walk.dilation > 0 && walk.taps.highest() > 0,
              "strides, dilations and the window must be positive");
      require(extents_[axis].highest() >= 0, "the window does not fit its input");
      // So that no index passes 32 bits.
      const Extent reach = (walk.input + extents_[axis]) * walk.stride + walk.taps * walk.dilation;
      require(reach.lowest() <= kFarthest && walk.before.lowest() <= kFarthest &&
                  walk.before.highest() >= -kFarthest,
              "the strides or the padding are too large");
      walks.push_back(walk);
    }
    input_ = input.shape();
  }

  [[nodiscard]] Shape result(const Extent& channels) const {
    Shape shape(input_.begin(), input_.begin() + first_axis_);
    shape.insert(shape.end(), extents_.begin(), extents_.end());
    shape.push_back(channels);
    return shape;
  }

  [[nodiscard]] Scalar position(const Point& point, size_t axis) const {
    return point.at[first_axis_ + axis];
  }

  // The input's indices.
  [[nodiscard]] Scalars at(const Point& point, const Scalars& places, Scalar channel) const {
    Scalars indices(point.at.begin(), point.at.begin() + first_axis_);
    indices.insert(indices.end(), places.begin(), places.end());
    indices.push_back(channel);
    return indices;
  }

  // Combines the terms of the taps that lie inside the input.
  Scalar total(Point& point, std::string_view function, const TapTerm& term,
               const Scalars& places = {}, const Scalars& taps = {}) const {
    if (taps.size() == walks.size()) return term(places, taps);
    const Walk& walk = walks[taps.size()];
    const Scalar here = position(point, taps.size());
    const Extent span = (extents_[taps.size()] - 1) * walk.stride + (walk.taps - 1) * walk.dilation;
    const Scalar first = walk.before.highest() <= 0 ? 0 : walk.taps_below(here, 0);
    const bool overhangs = (span - walk.before - walk.input).highest() >= 0;
    const Scalar last = overhangs ? walk.taps_below(here, walk.input) : walk.taps;
    return point.total(function, first, last, [&](Scalar tap) {
      const Scalar place = here * walk.stride + tap * walk.dilation - walk.before;
      return total(point, function, term, joined(places, {place}), joined(taps, {tap}));
    });
  }

  // The same where each place of the input adds a window to the result.
  Scalar transposed_sum(Point& point, const TapTerm& term, const Scalars& places = {},
                        const Scalars& taps = {}) const {
    if (taps.size() == walks.size()) return term(places, taps);
    const Walk& walk = walks[taps.size()];
    const Scalar padded = position(point, taps.size()) + walk.before;
    const Extent reach = (walk.taps - 1) * walk.dilation + 1;
    const Scalar first = most(floor_div(padded - reach, walk.stride) + 1, 0);
    const Scalar last = least(floor_div(padded, walk.stride) + 1, walk.input);
    return point.total("sum", first, last, [&](Scalar place) {
      const Scalar offset = padded - place * walk.stride;
      const Scalar sum = transposed_sum(point, term, joined(places, {place}),
                                        joined(taps, {floor_div(offset, walk.dilation)}));
      return walk.dilation == 1 ? sum : choose(equals(floor_mod(offset, walk.dilation), 0), sum, 0);
    });
  }

  std::vector<Walk> walks;

 private:
  static constexpr double kFarthest = 1 << 30;

  Shape input_;
  Shape extents_;
  int64_t first_axis_ = 0;
};

}  // namespace

Tensor define_convolve(op::Convolve node) {
  const Tensor input = node.input();
  const Tensor filter = node.filter();
  const Tensor bias = node.bias();
  const Shape sizes = filter.shape();
  require(sizes.size() >= 2, "the filter needs two axes or more");
  const Window window(node, {sizes.begin() + 1, sizes.end() - 1});
  const int64_t groups = node.groups().integer();
  require(groups > 0 && sizes.back() * groups == input.extent(-1) &&
              floor_div(sizes[0], groups) * groups == sizes[0],
          "a filter of {} in {} groups does not fit {} channels", to_text(sizes), groups,
          input.extent(-1).text());
  require(!bias || bias.shape() == Shape{sizes[0]}, "the bias must have {} elements",
          sizes[0].text());
  const std::string_view stated = node.out_dtype().text();
  const DType dtype = stated.empty() ? input.dtype() : working_dtype(input.dtype());
  require(stated.empty() || stated == dtype.name(), "its out_dtype can only be {}", dtype.name());
  require(!dtype.is_bool() && filter.dtype() == input.dtype() && (!bias || bias.dtype() == dtype),
          "its operands must be numbers of one dtype");
  return tabulate(window.result(sizes[0]), dtype, [&](Point& point) {
    const Scalar channel = point.at.back();
    const Scalar group = groups == 1 ? 0 : floor_div(channel, most(floor_div(sizes[0], groups), 1));
    const TapTerm term = [&](const Scalars& places, const Scalars& taps) {
      return point.total("sum", 0, sizes.back(), [&](Scalar level) {
        Scalars weight = taps;
        weight.insert(weight.begin(), channel);
        weight.push_back(level);
        const Scalar value =
            point.read(input, window.at(point, places, group * sizes.back() + level));
        return value * point.read(filter, weight);
      });
    };
    const Scalar sum = node.transposed().integer() != 0 ? window.transposed_sum(point, term)
                                                        : window.total(point, "sum", term);
    return bias ? sum + point.read(bias) : sum;
  });
}

Tensor define_pool(op::Pool node) {
  const Tensor input = node.input();
  const Window window(node, to_shape(node.window()));
  require(node.after().size() == window.walks.size(), "it needs padding after each axis");
  const bool is_mean = node.function().text() == "mean";
  require(!is_mean || input.dtype().is_float(), "a mean needs floats");
  return tabulate(window.result(input.extent(-1)), input.dtype(), [&](Point& point) {
    const Scalar total =
        window.total(point, is_mean ? "sum" : node.function().text(),
                     [&](const Scalars& places, const Scalars&) {
                       return point.read(input, window.at(point, places, point.at.back()));
                     });
    if (!is_mean) return total;
    Scalar count = 1;
    for (size_t axis = 0; axis < window.walks.size(); ++axis) {
      const Walk& walk = window.walks[axis];
      const Scalar here = window.position(point, axis);
      count = count * (node.counts_padding().integer() != 0
                           ? walk.taps_below(here, walk.input + Extent(node.after()[axis]))
                           : walk.taps_below(here, walk.input) - walk.taps_below(here, 0));
    }
    return total / count;
  });
}

}  // namespace tenon::nn::primitives
