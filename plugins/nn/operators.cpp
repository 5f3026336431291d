#include "operators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace nn {
namespace {

using tenon::DType;
using tenon::kFloat32;
using tenon::kInt8;
using tenon::Node;

// Keeps every index, padding included, within an int32.
constexpr int64_t kMaxElements = int64_t{1} << 30;

class Reader {
 public:
  explicit Reader(Node node) : node_(node) {
    require(dtype() == kInt8 || dtype() == kFloat32, "the result must be int8 or float32");
  }

  [[nodiscard]] DType dtype() const { return node_.dtype(); }
  [[nodiscard]] bool is_quantized() const { return dtype() == kInt8; }

  template <typename... Arguments>
  void require(bool holds, fmt::format_string<Arguments...> format,
               Arguments&&... arguments) const {
    if (holds) return;
    throw tenon::Error(node_.location(),
                       fmt::format("{}: {}", node_.kind_name(),
                                   fmt::format(format, std::forward<Arguments>(arguments)...)));
  }

  [[nodiscard]] Shape shape(Node value, std::string_view role, DType element,
                            std::optional<size_t> rank = {}) const {
    require(value.type().is<tenon::TensorType>() && value.dtype() == element,
            "the {} must be a tensor of {}", role, element.name());
    Shape extents;
    int64_t count = 1;
    for (const Node extent : tenon::shape_of(value)) {
      require(extent.constant() > 0, "the {} must have constant, positive extents", role);
      require(extent.integer() <= kMaxElements / count, "the {} is too large", role);
      count *= extents.emplace_back(extent.integer());
    }
    require(!rank || extents.size() == rank, "the {} must have {} dimensions, not {}", role,
            rank.value_or(0), extents.size());
    return extents;
  }

  [[nodiscard]] Shape result_shape() const { return shape(node_, "result", dtype()); }

  void require_result(const Shape& expected) const {
    require(result_shape() == expected, "the result has the shape [{}], but should have [{}]",
            fmt::join(result_shape(), ", "), fmt::join(expected, ", "));
  }

  [[nodiscard]] float scale(std::string_view side) const {
    const auto value = static_cast<float>(node_.attr(fmt::format("{}_scale", side)).real());
    require(std::isfinite(value) && value > 0, "int8 needs a positive {}_scale", side);
    return value;
  }

  [[nodiscard]] int32_t zero_point(std::string_view side) const {
    if (!is_quantized()) return 0;
    const int64_t value = node_.attr(fmt::format("{}_zero_point", side)).integer();
    require(kInt8.wrap(value) == value, "{}_zero_point is {}, which is no int8", side, value);
    return static_cast<int32_t>(value);
  }

  [[nodiscard]] Multiplier multiplier(double ratio) const {
    require(ratio >= 0 && ratio < 0x1p30, "its scales give the ratio {}, which is out of range",
            ratio);
    return Multiplier::from_ratio(ratio);
  }

  [[nodiscard]] Finish finish() const {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const std::string_view name = node_.attr("activation").text();
    Finish result{zero_point("output"), -kInfinity, kInfinity};
    if (name == "relu" || name == "relu6") {
      result.low = 0;
      if (name == "relu6") result.high = 6;
    } else if (name == "relu_n1_to_1") {
      result.low = -1;
      result.high = 1;
    } else {
      require(name == "none", "'{}' is not one of none, relu, relu6 and relu_n1_to_1", name);
    }
    if (!is_quantized()) return result;
    for (float* bound : {&result.low, &result.high}) {
      const float steps = std::round(*bound / scale("output"));
      *bound = std::clamp(static_cast<float>(result.zero_point) + steps, -128.0F, 127.0F);
    }
    return result;
  }

  [[nodiscard]] Shape integers(std::string_view key, size_t count, int64_t least) const {
    Shape values = node_.attr(key).integers();
    require(values.size() == count, "{} must hold {} numbers", key, count);
    for (const int64_t value : values) {
      require(value >= least && value <= kMaxElements, "{} holds {}", key, value);
    }
    return values;
  }

  void read_window(Window& window, const Shape& input, const Shape& taps, const Shape& dilations,
                   int64_t channels) const {
    const Shape strides = integers("strides", 2, 1);
    const Shape padding = integers("padding", 4, 0);
    window.batch = input[0];
    for (const int axis : {0, 1}) {
      const int64_t padded = padding[axis] + input[1 + axis] + padding[2 + axis];
      const int64_t reach = (taps[axis] - 1) * dilations[axis] + 1;
      require(padded <= kMaxElements, "the padded input is too large");
      require(reach <= padded, "a window of {} does not fit an extent of {}", reach, padded);
      (axis == 0 ? window.rows : window.columns) = {.input = input[1 + axis],
                                                    .output = (padded - reach) / strides[axis] + 1,
                                                    .taps = taps[axis],
                                                    .stride = strides[axis],
                                                    .dilation = dilations[axis],
                                                    .before = padding[axis]};
    }
    require_result({window.batch, window.rows.output, window.columns.output, channels});
  }

  void read_weights(Convolution& conv) const {
    conv.dtype = dtype();
    conv.filter = node_[1];
    conv.bias = node_[2];
    require(conv.filter.is<tenon::Blob>() && (!conv.bias || conv.bias.is<tenon::Blob>()),
            "filter and bias must be constants");
    if (conv.bias) {
      const Shape bias = shape(conv.bias, "bias", is_quantized() ? tenon::kInt32 : kFloat32);
      require(element_count(bias) == conv.channels, "the bias must have {} elements",
              conv.channels);
    }
    conv.input_zero_point = zero_point("input");
    conv.finish = finish();
    if (!is_quantized()) return;

    const Node stored = node_.attr("filter_scales");
    require(stored.dtype() == kFloat32, "int8 needs filter_scales of float32");
    const auto scales = elements_of<float>(stored);
    const bool single = scales.size() == 1;
    require(single || std::ssize(scales) == conv.channels, "it needs 1 or {} filter_scales",
            conv.channels);
    const bool rounds_product = node_.attr("float32_product").integer() != 0;
    const double input_scale = scale("input");
    const double output_scale = scale("output");
    for (int64_t channel = 0; channel < conv.channels; ++channel) {
      double product = input_scale * scales[single ? 0 : channel];
      if (rounds_product) product = static_cast<float>(product);
      conv.multipliers.push_back(multiplier(product / output_scale));
    }
  }

 private:
  Node node_;
};

Convolution read_convolution(Node node, bool depthwise) {
  const Reader reader(node);
  const Shape input = reader.shape(node[0], "input", reader.dtype(), 4);
  const Shape filter = reader.shape(node[1], "filter", reader.dtype(), 4);
  Convolution conv;
  conv.filter_has_channels_last = depthwise;
  conv.channels = filter[depthwise ? 3 : 0];
  conv.depth = filter[depthwise ? 0 : 3];
  conv.groups = input[3] / conv.depth;
  reader.require((!depthwise || conv.depth == 1) && input[3] % conv.depth == 0 &&
                     conv.channels % conv.groups == 0,
                 "a filter of [{}] does not fit {} input channels", fmt::join(filter, ", "),
                 input[3]);
  reader.read_window(conv, input, {filter[1], filter[2]}, reader.integers("dilations", 2, 1),
                     conv.channels);
  reader.read_weights(conv);
  return conv;
}

}  // namespace

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

Convolution read_conv2d(Node node) { return read_convolution(node, false); }
Convolution read_depthwise_conv2d(Node node) { return read_convolution(node, true); }

Convolution read_fully_connected(Node node) {
  const Reader reader(node);
  const int64_t inputs = element_count(reader.shape(node[0], "input", reader.dtype()));
  const Shape filter = reader.shape(node[1], "filter", reader.dtype(), 2);
  Convolution conv;
  conv.channels = filter[0];
  conv.depth = filter[1];
  reader.require(inputs % conv.depth == 0, "{} inputs do not make rows of {}", inputs, conv.depth);
  const int64_t rows = conv.columns.input = conv.columns.output = inputs / conv.depth;
  const Shape result = reader.result_shape();
  reader.require(element_count(result) == rows * conv.channels && !result.empty() &&
                     result.back() == conv.channels,
                 "the result must be {} rows of {}", rows, conv.channels);
  reader.read_weights(conv);
  return conv;
}

Pooling read_average_pool2d(Node node) {
  const Reader reader(node);
  const Shape input = reader.shape(node[0], "input", reader.dtype(), 4);
  const Shape taps = reader.integers("window", 2, 1);
  const Shape padding = reader.integers("padding", 4, 0);
  reader.require(
      std::max(padding[0], padding[2]) < taps[0] && std::max(padding[1], padding[3]) < taps[1],
      "the padding must be smaller than the window");
  Pooling pool;
  pool.dtype = reader.dtype();
  pool.channels = input[3];
  reader.read_window(pool, input, taps, {1, 1}, pool.channels);
  pool.finish = reader.finish();
  if (reader.is_quantized()) {
    reader.require(reader.zero_point("input") == pool.finish.zero_point &&
                       std::abs(reader.scale("input") - reader.scale("output")) <= 1e-6,
                   "input and output must have the same scale and zero point");
    reader.require(std::min(taps[0], input[1]) * std::min(taps[1], input[2]) < (1 << 23),
                   "the window is too large for a sum of 32 bits");
    pool.finish.zero_point = 0;  // it is never taken off
  }
  return pool;
}

Addition read_add(Node node) {
  const Reader reader(node);
  Addition add;
  add.dtype = reader.dtype();
  add.finish = reader.finish();
  add.sides = {{reader.shape(node[0], "first operand", add.dtype), reader.zero_point("a"), {}},
               {reader.shape(node[1], "second operand", add.dtype), reader.zero_point("b"), {}}};
  const size_t rank = std::max(add.sides[0].shape.size(), add.sides[1].shape.size());
  add.shape.assign(std::max<size_t>(rank, 1), 1);
  for (Addition::Side& side : add.sides) {
    side.shape.insert(side.shape.begin(), add.shape.size() - side.shape.size(), 1);
    for (size_t axis = 0; axis < add.shape.size(); ++axis) {
      if (side.shape[axis] == 1) continue;
      reader.require(add.shape[axis] == 1 || add.shape[axis] == side.shape[axis],
                     "the extents {} and {} do not broadcast", add.shape[axis], side.shape[axis]);
      add.shape[axis] = side.shape[axis];
    }
  }
  reader.require_result(rank == 0 ? Shape() : add.shape);
  if (!reader.is_quantized()) return add;
  const double common = 2.0 * std::max(reader.scale("a"), reader.scale("b"));
  add.sides[0].multiplier = reader.multiplier(reader.scale("a") / common);
  add.sides[1].multiplier = reader.multiplier(reader.scale("b") / common);
  add.multiplier = reader.multiplier(
      common / std::ldexp(static_cast<double>(reader.scale("output")), Addition::kHeadroomBits));
  return add;
}

Softmax read_softmax(Node node) {
  const Reader reader(node);
  const Shape shape = reader.shape(node[0], "input", reader.dtype());
  reader.require(!shape.empty(), "the input must have an axis");
  reader.require_result(shape);
  Softmax softmax;
  softmax.dtype = reader.dtype();
  softmax.depth = shape.back();
  softmax.rows = element_count(shape) / softmax.depth;
  if (const Node beta = node.attr("beta")) softmax.beta = static_cast<float>(beta.real());
  reader.require(std::isfinite(softmax.beta), "beta must be finite");
  if (!reader.is_quantized()) return softmax;
  reader.require(reader.scale("output") == 0x1p-8F && reader.zero_point("output") == -128,
                 "the output must have the scale 1/256 and the zero point -128");
  const double ratio = static_cast<double>(softmax.beta) * reader.scale("input") * 0x1p26;
  reader.require(ratio > 1, "beta times input_scale must exceed 2^-26");
  softmax.multiplier = Multiplier::from_ratio(std::min(ratio, 0x1p31 - 1));
  softmax.radius = (31 << 26) >> softmax.multiplier.exponent;
  return softmax;
}

}  // namespace nn
