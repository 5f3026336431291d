// The builtin operators that compute.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tflite/builtins.hpp"
#include "tflite/quantization.hpp"

namespace tenon::tflite {
namespace {

constexpr uint8_t kRelu = 1, kTanh = 4;  // among the fused activations

using Pair = std::array<int64_t, 2>;  // height, width

constexpr std::string_view kAll = "int8 int16 float32";
constexpr std::string_view kNoInt16 = "int8 float32";
constexpr std::string_view kReal = "float32";

void require_type(const Tensor& tensor, std::string_view types) {
  if (fmt::format(" {} ", types).find(fmt::format(" {} ", tensor.type.name)) == std::string::npos) {
    throw Lack{fmt::format("{} activations", tensor.type.name)};
  }
}

void require_types(const Translator& it, std::string_view types, size_t input = 0) {
  const std::string_view type = it.input(input).type.name;
  require_type(it.input(input), types);
  if (it.output().type.name != type) {
    throw Lack{fmt::format("{} input and {} output", type, it.output().type.name)};
  }
}

void require_pair(const Tensor& input, const Tensor& other, std::string_view wanted) {
  if (other.type.name == wanted) return;
  throw Lack{fmt::format("hybrid {} and {} inputs", input.type.name, other.type.name)};
}

std::string_view weight_type(const Tensor& input) { return is_real(input) ? "float32" : "int8"; }

void quantization(Translator& it, const Tensor& tensor, std::string_view scale,
                  std::string_view zero_point = {}) {
  if (is_real(tensor)) return;
  if (tensor.scales.size() != 1) {
    throw Lack{fmt::format("{} tensors that do not have one scale", tensor.type.name)};
  }
  it.set(scale, tenon::real(tensor.scales.front()));
  if (!zero_point.empty()) return it.set(zero_point, integer(tensor.zero_points.front()));
  if (tensor.zero_points.front() != 0) throw Lack{"a zero point in its weights or its cell state"};
}

void input_and_output(Translator& it, size_t input = 0) {
  quantization(it, it.input(input), "input_scale", "input_zero_point");
  quantization(it, it.output(), "output_scale", "output_zero_point");
}

void operands_and_output(Translator& it) {
  quantization(it, it.input(0), "a_scale", "a_zero_point");
  quantization(it, it.input(1), "b_scale", "b_zero_point");
  quantization(it, it.output(), "output_scale", "output_zero_point");
}

void activation(Translator& it, int slot) {
  constexpr std::array kNames{"none", "relu", "relu_n1_to_1", "relu6"};
  const size_t code = it.option<uint8_t>(slot);
  if (code < kNames.size()) return it.set("activation", str(kNames[code]));
  throw Lack{code == kTanh ? "a fused TANH" : fmt::format("the fused activation {}", code)};
}

// For the options that keep dimensions. TFLite Micro does not read them, so models that were
// written for it leave them out; extents of 1 in front are let through, as broadcasting ignores
// them.
void require_dimensions(const Translator& it, const Shape& shape) {
  const auto trimmed = [](const Shape& extents) {
    const auto is_one = [](int64_t extent) { return extent == 1; };
    return Shape(std::find_if_not(extents.begin(), extents.end(), is_one), extents.end());
  };
  if (trimmed(shape) != trimmed(it.output().shape)) it.require_result(shape);
}

void choose_product(Translator& it) {
  if (tenon::option("float32_product").integer() != 0)
    it.set("float32_product", tenon::boolean(true));
}

void filter_scales(Translator& it, const std::vector<float>& scales) {
  const Node type = tenon::tensor_type(integer_list({std::ssize(scales)}), tenon::kFloat32);
  it.set("filter_scales", tenon::blob(type, std::span(scales)));
}

// Where an operator with weights keeps its parts. The filter is input 1, and the bias comes last.
struct WeightLayout {
  size_t source = 0;                       // among the inputs
  int channel_axis = 0;                    // of the filter
  std::optional<int> bias_type_slot = {};  // among the options
};

// Gives input, filter and bias.
Nodes weighted(Translator& it, WeightLayout layout) {
  const auto [source, channel_axis, bias_type_slot] = layout;
  const Tensor& input = it.input(source);
  const Tensor& filter = it.input(1);
  require_types(it, kAll, source);
  require_pair(input, filter, weight_type(input));
  input_and_output(it, source);
  const size_t bias_position = std::max<size_t>(source, 1) + 1;
  Node bias = it.optional_value(bias_position);
  if (!filter.is_constant() || (bias && !bias.is<tenon::Blob>())) {
    throw Lack{"weights that are not constant"};
  }
  const bool is_wide = input.type.name == "int16";
  if (bias && bias.dtype() != (is_real(input) ? tenon::kFloat32 : tenon::kInt32) &&
      !(is_wide && bias.dtype() == tenon::kInt64)) {
    throw Lack{fmt::format("a bias of {}", bias.dtype().name())};
  }
  if (std::ssize(filter.shape) <= channel_axis) it.malformed("has a filter of too few dimensions");
  // The bias's type is that of the sums, which decides how they are rounded.
  if (is_wide && !bias && bias_type_slot && it.option<uint8_t>(*bias_type_slot) == kInt32Code) {
    const std::vector<int32_t> zeros(filter.shape[channel_axis]);
    bias = tenon::blob(tensor_type(integer_list({std::ssize(zeros)}), tenon::kInt32),
                       std::span(zeros));
  }
  if (!is_real(input)) {
    if (filter.scales.empty()) throw Lack{"int8 weights without a scale"};
    if (filter.scales.size() > 1 && filter.quantized_axis != channel_axis) {
      throw Lack{"weight scales along another axis than the output channels"};
    }
    require_symmetric(filter);
    require_scale_of_sums(it, bias_position, input, filter, it.output().scales[0]);
    filter_scales(it, filter.scales);
  }
  return {it.value(source), it.value(1), bias};
}

template <typename Options>
void window(Translator& it, const Shape& image, Pair taps, Pair dilations = {1, 1}) {
  if (image.size() != 4) it.malformed("needs images of 4 dimensions");
  const Pair strides{it.option<int32_t>(Options::stride_h), it.option<int32_t>(Options::stride_w)};
  const auto mode = it.option<uint8_t>(Options::padding);
  if (mode > 1) it.malformed("has a padding that is neither SAME nor VALID");
  Shape padding(4);
  for (const int axis : {0, 1}) {
    if (std::min({taps[axis], strides[axis], dilations[axis]}) < 1) {
      it.malformed("has a window, stride or dilation below 1");
    }
    if (mode == 1) continue;
    const int64_t extent = image[1 + axis];
    const int64_t last_start = (extent - 1) / strides[axis] * strides[axis];
    const int64_t reach = last_start + (taps[axis] - 1) * dilations[axis] + 1;
    const int64_t total = std::max<int64_t>(reach - extent, 0);
    padding[axis] = total / 2;
    padding[2 + axis] = total - total / 2;
  }
  it.set("strides", integer_list({strides[0], strides[1]}));
  it.set("padding", integer_list(padding));
}

Pair filter_taps(const Translator& it) {
  const Shape& filter = it.input(1).shape;
  if (filter.size() != 4) it.malformed("needs a filter of 4 dimensions");
  return {filter[1], filter[2]};
}

template <typename Options>
void convolution_options(Translator& it) {
  const Pair dilations{it.option<int32_t>(Options::dilation_h_factor, 1),
                       it.option<int32_t>(Options::dilation_w_factor, 1)};
  window<Options>(it, it.input(0).shape, filter_taps(it), dilations);
  it.set("dilations", integer_list({dilations[0], dilations[1]}));
  activation(it, Options::fused_activation_function);
}

Nodes convolution(Translator& it) {
  const Nodes operands = weighted(it, {.bias_type_slot = Conv2DOptions::quantized_bias_type});
  convolution_options<Conv2DOptions>(it);
  return it.finish("nn.conv2d", operands);
}

Nodes depthwise_convolution(Translator& it) {
  const Nodes operands = weighted(it, {.channel_axis = 3});
  convolution_options<DepthwiseConv2DOptions>(it);
  return it.finish("nn.depthwise_conv2d", operands);
}

// Its padding is that of the convolution that would take the result back to the input.
Nodes transpose_conv(Translator& it) {
  const Nodes operands = weighted(it, {.source = 2});
  it.require_result(it.integers(0, "a size"));
  window<TransposeConvOptions>(it, it.output().shape, filter_taps(it));
  activation(it, TransposeConvOptions::fused_activation_function);
  return it.finish("nn.transpose_conv2d", operands);
}

Nodes fully_connected(Translator& it) {
  using Options = FullyConnectedOptions;
  const Nodes operands = weighted(it, {.bias_type_slot = Options::quantized_bias_type});
  if (it.option<int8_t>(Options::weights_format) != 0) throw Lack{"shuffled weights"};
  const Shape& filter = it.input(1).shape;
  if (filter.size() != 2) it.malformed("needs a filter of 2 dimensions");
  Shape result{it.input(0).elements() / filter[1], filter[0]};
  if (const bool keeps = it.option<uint8_t>(Options::keep_num_dims) != 0;
      keeps && !it.input(0).shape.empty()) {
    result = it.input(0).shape;
    result.back() = filter[0];
  }
  require_dimensions(it, result);
  if (it.input(1).scales.size() == 1) choose_product(it);
  activation(it, Options::fused_activation_function);
  return it.finish("nn.fully_connected", operands);
}

Nodes batch_matmul(Translator& it) {
  require_types(it, kAll);
  require_pair(it.input(0), it.input(1), it.input(0).type.name);
  operands_and_output(it);
  it.set_flag("transpose_a", BatchMatMulOptions::adj_x);
  it.set_flag("transpose_b", BatchMatMulOptions::adj_y);
  choose_product(it);
  return it.finish("nn.batch_matmul", {it.value(0), it.value(1)});
}

Nodes pool(Translator& it) {
  require_types(it, kAll);
  require_same_quantization(it.input(0), it.output());
  input_and_output(it);
  const Pair taps{it.option<int32_t>(Pool2DOptions::filter_height),
                  it.option<int32_t>(Pool2DOptions::filter_width)};
  it.set("window", integer_list({taps[0], taps[1]}));
  window<Pool2DOptions>(it, it.input(0).shape, taps);
  activation(it, Pool2DOptions::fused_activation_function);
  return it.finish(it.op.name == "MAX_POOL_2D" ? "nn.max_pool2d" : "nn.average_pool2d",
                   {it.value(0)});
}

// Most functions are named as their operators are, in lower case.
void name_function(Translator& it, std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  it.set("function", str(name));
}

template <const std::string_view& Types>
Nodes unary(Translator& it) {
  require_types(it, Types);
  input_and_output(it);
  name_function(it, it.op.name);
  choose_product(it);
  if (it.op.name == "LEAKY_RELU")
    it.set("alpha", tenon::real(it.option<float>(LeakyReluOptions::alpha)));
  return it.finish("nn.unary", {it.value(0)});
}

Nodes convert(Translator& it) {
  for (const Tensor* tensor : {&it.input(0), &it.output()}) {
    require_type(*tensor, "int8 uint8 int16 int32 float32");
  }
  input_and_output(it);
  name_function(it, "convert");
  return it.finish("nn.unary", {it.value(0)});
}

Nodes binary(Translator& it) {
  const std::string& name = it.op.name;
  const Tensor& a = it.input(0);
  require_types(it, name == "DIV" ? kReal : kAll);
  require_pair(a, it.input(1), name == "PRELU" ? weight_type(a) : a.type.name);
  if (name == "MINIMUM" || name == "MAXIMUM") {
    require_same_quantization(a, it.output());
    require_same_quantization(it.input(1), it.output());
  } else {
    operands_and_output(it);
  }
  if (name == "ADD" || name == "SUB" || name == "MUL" || name == "DIV")
    activation(it, AddOptions::fused_activation_function);  // the same slot in all four
  if (name == "SUB") choose_product(it);
  const bool is_tuned = name == "ADD" && a.type.name != "int16";
  if (!is_tuned) name_function(it, name);
  return it.finish(is_tuned ? "nn.add" : "nn.binary", {it.value(0), it.value(1)});
}

Nodes reduce(Translator& it) {
  const std::string& name = it.op.name;
  const bool finds = name.starts_with("ARG_");
  if (finds) {
    require_type(it.input(0), "int8 uint8 int16 int32 float32");
    it.require_index_type(ArgMaxOptions::output_type);
  } else {
    require_types(it, kAll);
  }
  if (name == "MEAN" || name == "SUM") input_and_output(it);
  if (name.starts_with("REDUCE_")) require_same_quantization(it.input(0), it.output());
  name_function(it, name.starts_with("REDUCE_") ? name.substr(name.find('_') + 1) : name);
  const Shape axes = it.integers(1, "an axis");
  const bool keeps = !finds && it.option<uint8_t>(ReducerOptions::keep_dims) != 0;
  Shape result = it.input(0).shape;
  for (const int64_t axis : axes) result[it.axis_among(axis, result.size())] = keeps ? 1 : kDropped;
  std::erase(result, kDropped);
  require_dimensions(it, result);
  it.set("axes", integer_list(axes));
  return it.finish("nn.reduce", {it.value(0)});
}

Nodes softmax(Translator& it) {
  if (it.input(0).type.name != "int8" || it.output().type.name != "int16") require_types(it, kAll);
  input_and_output(it);
  it.set("beta", tenon::real(it.option<float>(SoftmaxOptions::beta)));
  return it.finish("nn.softmax", {it.value(0)});
}

Nodes log_softmax(Translator& it) {
  require_types(it, kNoInt16);
  input_and_output(it);
  return it.finish("nn.log_softmax", {it.value(0)});
}

template <typename Options>
Nodes resize(Translator& it) {
  const bool is_bilinear = it.op.name == "RESIZE_BILINEAR";
  require_types(it, is_bilinear ? kNoInt16 : kAll);
  require_same_quantization(it.input(0), it.output());
  const Shape& image = it.input(0).shape;
  const Shape size = it.integers(1, "a size");
  if (image.size() != 4 || size.size() != 2) it.malformed("needs an image, a height and a width");
  it.require_result({image[0], size[0], size[1], image[3]});
  if (is_bilinear && it.option<uint8_t>(Options::align_corners) != 0 &&
      it.option<uint8_t>(Options::half_pixel_centers) != 0)
    it.malformed("has both align_corners and half_pixel_centers");
  it.set("bilinear", tenon::boolean(is_bilinear));
  it.set_flag("align_corners", Options::align_corners);
  it.set_flag("half_pixel_centers", Options::half_pixel_centers);
  return it.finish("nn.resize", {it.value(0)});
}

// The operands are the input, the states, then the weights.
Nodes recurrent(Translator& it, std::string_view kind, const std::vector<size_t>& states,
                const std::vector<size_t>& weights) {
  Nodes operands{it.value(0)};
  Nodes types{type_of(it.output())};
  for (const size_t position : states) {
    if (!it.input(position).is_variable) it.malformed("has a state that is not a variable tensor");
    types.push_back(operands.emplace_back(it.value(position)).type());
    it.updated.push_back(it.input(position).index);
  }
  for (const size_t position : weights) operands.push_back(it.optional_value(position));
  return {it.make(kind, operands, tenon::make(tenon::TupleType::kKind, types))};
}

Nodes svdf(Translator& it) {
  constexpr size_t kFeatures = 1, kTime = 2, kBias = 3, kState = 4;
  require_types(it, kNoInt16);
  require_pair(it.input(0), it.input(kFeatures), weight_type(it.input(0)));
  require_pair(it.input(kState), it.input(kTime), it.input(kState).type.name);
  input_and_output(it);
  quantization(it, it.input(kFeatures), "feature_scale");
  quantization(it, it.input(kTime), "time_scale");
  quantization(it, it.input(kState), "state_scale", "state_zero_point");
  choose_product(it);
  it.set("rank", integer(it.option<int32_t>(SVDFOptions::rank)));
  if (is_real(it.input(0))) {
    activation(it, SVDFOptions::fused_activation_function);
  } else {
    // The int8 form is always marked RELU, and both runtimes leave that to the output's range.
    if (it.option<uint8_t>(SVDFOptions::fused_activation_function) > kRelu)
      throw Lack{"int8 and a fused activation other than RELU"};
    require_scale_of_sums(it, kBias, it.input(kState), it.input(kTime), it.output().scales[0]);
  }
  return recurrent(it, "nn.svdf", {kState}, {kFeatures, kTime, kBias});
}

Nodes lstm(Translator& it) {
  using Options = UnidirectionalSequenceLSTMOptions;
  constexpr size_t kHidden = 18, kCell = 19, kFilters = 8, kBiases = 12;
  constexpr double kGateStep = 0x1p-12;
  const std::vector<size_t> weights{1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15};
  require_types(it, kAll);
  for (size_t position = 1; position < std::max(it.op.inputs.size(), kHidden); ++position) {
    const bool is_needed = std::count(weights.begin(), weights.end(), position) != 0;
    if (position != kHidden && position != kCell && it.has_input(position) != is_needed) {
      throw Lack{"coupled gates, peepholes, a projection or layer normalization"};
    }
  }
  if (it.option<uint8_t>(Options::fused_activation_function) != kTanh)
    throw Lack{"an activation other than tanh"};
  if (it.option<uint8_t>(Options::diagonal_recurrent_tensors) != 0)
    throw Lack{"diagonal recurrent weights"};
  std::vector<float> scales;
  for (size_t position = 1; position <= kFilters; ++position) {
    const Tensor& filter = it.input(position);
    require_pair(it.input(0), filter, weight_type(it.input(0)));
    require_symmetric(filter);
    if (is_real(filter)) continue;
    if (filter.scales.size() != 1) throw Lack{"weights that do not have one scale"};
    scales.push_back(filter.scales.front());
  }
  if (!scales.empty()) filter_scales(it, scales);
  quantization(it, it.input(0), "input_scale", "input_zero_point");
  quantization(it, it.input(kHidden), "hidden_scale", "hidden_zero_point");
  quantization(it, it.input(kCell), "cell_scale");
  require_same_quantization(it.input(kHidden), it.output());
  for (size_t gate = 0; gate < kFilters / 2; ++gate)
    require_scale_of_sums(it, kBiases + gate, it.input(0), it.input(1 + gate), kGateStep);
  it.set("cell_clip", tenon::real(it.option<float>(Options::cell_clip)));
  it.set_flag("time_major", Options::time_major);
  choose_product(it);
  return recurrent(it, "nn.lstm", {kHidden, kCell}, weights);
}

constexpr auto kLayers = std::to_array<Builtin>({
    {"ABS", {}, unary<kReal>},
    {"ADD", kTableOf<AddOptions>, binary},
    {"ARG_MAX", kTableOf<ArgMaxOptions>, reduce},
    {"ARG_MIN", kTableOf<ArgMinOptions>, reduce},
    {"AVERAGE_POOL_2D", kTableOf<Pool2DOptions>, pool},
    {"BATCH_MATMUL", kTableOf<BatchMatMulOptions>, batch_matmul},
    {"CONV_2D", kTableOf<Conv2DOptions>, convolution},
    {"DEPTHWISE_CONV_2D", kTableOf<DepthwiseConv2DOptions>, depthwise_convolution},
    {"DEQUANTIZE", {}, convert},
    {"DIV", kTableOf<DivOptions>, binary},
    {"EXP", {}, unary<kReal>},
    {"FULLY_CONNECTED", kTableOf<FullyConnectedOptions>, fully_connected},
    {"HARD_SWISH", {}, unary<kNoInt16>},
    {"LEAKY_RELU", kTableOf<LeakyReluOptions>, unary<kAll>},
    {"LOG", {}, unary<kReal>},
    {"LOGISTIC", {}, unary<kAll>},
    {"LOG_SOFTMAX", {}, log_softmax},
    {"MAXIMUM", {}, binary},
    {"MAX_POOL_2D", kTableOf<Pool2DOptions>, pool},
    {"MEAN", kTableOf<ReducerOptions>, reduce},
    {"MINIMUM", {}, binary},
    {"MUL", kTableOf<MulOptions>, binary},
    {"NEG", {}, unary<kReal>},
    {"PRELU", {}, binary},
    {"QUANTIZE", {}, convert},
    {"REDUCE_MAX", kTableOf<ReducerOptions>, reduce},
    {"REDUCE_MIN", kTableOf<ReducerOptions>, reduce},
    {"RELU", {}, unary<kAll>},
    {"RELU6", {}, unary<kAll>},
    {"RESIZE_BILINEAR", kTableOf<ResizeBilinearOptions>, resize<ResizeBilinearOptions>},
    {"RESIZE_NEAREST_NEIGHBOR", kTableOf<ResizeNearestNeighborOptions>,
     resize<ResizeNearestNeighborOptions>},
    {"RSQRT", {}, unary<kReal>},
    {"SOFTMAX", kTableOf<SoftmaxOptions>, softmax},
    {"SQRT", {}, unary<kReal>},
    {"SQUARE", {}, unary<kReal>},
    {"SQUARED_DIFFERENCE", {}, binary},
    {"SUB", kTableOf<SubOptions>, binary},
    {"SUM", kTableOf<ReducerOptions>, reduce},
    {"SVDF", kTableOf<SVDFOptions>, svdf},
    {"TANH", {}, unary<kAll>},
    {"TRANSPOSE_CONV", kTableOf<TransposeConvOptions>, transpose_conv},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", kTableOf<UnidirectionalSequenceLSTMOptions>, lstm},
});

}  // namespace

std::span<const Builtin> layers() { return kLayers; }

}  // namespace tenon::tflite
