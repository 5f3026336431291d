#include "builtins.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tflite {
namespace {

using tenon::integer_list;

// Slot numbers in the options tables. Those of windows all start with padding and strides.
constexpr int kPadding = 0, kStrideWidth = 1, kStrideHeight = 2;
constexpr int kConvActivation = 3, kDepthwiseActivation = 4;  // the dilations follow
constexpr int kPoolWidth = 3, kPoolHeight = 4, kPoolActivation = 5;
constexpr int kDenseActivation = 0, kWeightsFormat = 1, kAddActivation = 0, kBeta = 0;

using Pair = std::array<int64_t, 2>;  // height, width

class Translator {
 public:
  Translator(const Model& model, const Operator& op) : model_(model), op_(op) {}

  Translation conv2d() { return convolution("nn.conv2d", kConvActivation, 0); }
  Translation depthwise() { return convolution("nn.depthwise_conv2d", kDepthwiseActivation, 3); }

  Translation fully_connected() {
    weighted(0);
    if (op_.options.scalar<int8_t>(kWeightsFormat) != 0) throw Lack{"shuffled weights"};
    const auto& zero_points = input(1).zero_points;
    if (is_quantized() &&
        std::count(zero_points.begin(), zero_points.end(), 0) != std::ssize(zero_points)) {
      throw Lack{"weights with a zero point"};
    }
    if (is_quantized() && input(1).scales.size() == 1 &&
        tenon::option("float32_product").integer() != 0) {
      attrs_.emplace_back("float32_product", tenon::boolean(true));
    }
    activation(kDenseActivation);
    return finish("nn.fully_connected", 3);
  }

  Translation add() {
    check_types({0, 1});
    quantization(input(0), "a_scale", "a_zero_point");
    quantization(input(1), "b_scale", "b_zero_point");
    quantization(output(), "output_scale", "output_zero_point");
    activation(kAddActivation);
    return finish("nn.add", 2);
  }

  Translation average_pool2d() {
    input_and_output();
    const Pair taps{op_.options.scalar<int32_t>(kPoolHeight),
                    op_.options.scalar<int32_t>(kPoolWidth)};
    attrs_.emplace_back("window", integer_list({taps[0], taps[1]}));
    window(taps, {1, 1});
    activation(kPoolActivation);
    return finish("nn.average_pool2d", 1);
  }

  Translation softmax() {
    input_and_output();
    attrs_.emplace_back("beta", tenon::real(op_.options.scalar<float>(kBeta)));
    return finish("nn.softmax", 1);
  }

  // The result's shape is static, so the operand that repeats it is dropped.
  Translation reshape() {
    if (input(0).type.name != output().type.name || input(0).elements() != output().elements()) {
      malformed("changes the type or the number of elements");
    }
    return finish("reshape", 1);
  }

 private:
  [[noreturn]] void malformed(std::string_view what) const {
    throw MalformedModel(fmt::format("{} {}", op_.describe(), what));
  }

  [[nodiscard]] int32_t input_index(size_t position) const {
    return position < op_.inputs.size() ? op_.inputs[position] : kAbsentTensor;
  }

  [[nodiscard]] const Tensor& input(size_t position) const {
    if (input_index(position) == kAbsentTensor) malformed(fmt::format("lacks input {}", position));
    return model_.tensors[op_.inputs[position]];
  }

  [[nodiscard]] const Tensor& output() const {
    if (op_.outputs.size() != 1) malformed("must have one output");
    return model_.tensors[op_.outputs.front()];
  }

  [[nodiscard]] bool is_quantized() const { return input(0).type.name == "int8"; }

  void check_types(std::initializer_list<size_t> positions) const {
    const std::string_view type = input(0).type.name;
    if (type != "int8" && type != "float32") throw Lack{fmt::format("{} activations", type)};
    for (const size_t position : positions) {
      const std::string_view other = input(position).type.name;
      if (other != type) throw Lack{fmt::format("hybrid {} and {} inputs", type, other)};
    }
    if (output().type.name != type) {
      throw Lack{fmt::format("{} input and {} output", type, output().type.name)};
    }
  }

  void quantization(const Tensor& tensor, std::string_view scale, std::string_view zero_point) {
    if (!is_quantized()) return;
    if (tensor.scales.size() != 1) throw Lack{"int8 activations that do not have one scale"};
    attrs_.emplace_back(scale, tenon::real(tensor.scales.front()));
    attrs_.emplace_back(zero_point, tenon::integer(tensor.zero_points.front()));
  }

  void input_and_output() {
    check_types({});
    quantization(input(0), "input_scale", "input_zero_point");
    quantization(output(), "output_scale", "output_zero_point");
  }

  void activation(int slot) {
    constexpr std::array kNames{"none", "relu", "relu_n1_to_1", "relu6"};
    const size_t code = op_.options.scalar<uint8_t>(slot);
    if (code < kNames.size()) {
      attrs_.emplace_back("activation", tenon::str(kNames[code]));
    } else {
      tenon::warn({}, fmt::format("{}: fused activation {} is ignored, as it is by TFLite Micro",
                                  op_.describe(), code));
    }
  }

  void weighted(int channel_axis) {
    check_types({1});
    input_and_output();
    const Tensor& filter = input(1);
    const bool has_bias = input_index(2) != kAbsentTensor;
    if (!filter.is_constant() || (has_bias && !input(2).is_constant())) {
      throw Lack{"weights that are not constant"};
    }
    if (has_bias && input(2).type.name != (is_quantized() ? "int32" : "float32")) {
      throw Lack{fmt::format("a bias of {}", input(2).type.name)};
    }
    if (!is_quantized()) return;
    if (filter.scales.empty()) throw Lack{"int8 weights without a scale"};
    if (filter.scales.size() > 1 && filter.quantized_axis != channel_axis) {
      throw Lack{"weight scales along another axis than the output channels"};
    }
    const tenon::Node type =
        tenon::tensor_type(integer_list({std::ssize(filter.scales)}), tenon::kFloat32);
    attrs_.emplace_back("filter_scales", tenon::blob(type, std::span(filter.scales)));
  }

  void window(Pair taps, Pair dilations) {
    const std::vector<int64_t>& shape = input(0).shape;
    if (shape.size() != 4) malformed("needs an input of 4 dimensions");
    const Pair strides{op_.options.scalar<int32_t>(kStrideHeight),
                       op_.options.scalar<int32_t>(kStrideWidth)};
    const auto mode = op_.options.scalar<uint8_t>(kPadding);
    if (mode > 1) malformed("has a padding that is neither SAME nor VALID");
    std::vector<int64_t> padding(4);
    for (const int axis : {0, 1}) {
      if (std::min({taps[axis], strides[axis], dilations[axis]}) < 1) {
        malformed("has a window, stride or dilation below 1");
      }
      if (mode == 1) continue;
      const int64_t extent = shape[1 + axis];
      const int64_t last_start = (extent - 1) / strides[axis] * strides[axis];
      const int64_t reach = last_start + (taps[axis] - 1) * dilations[axis] + 1;
      const int64_t total = std::max<int64_t>(reach - extent, 0);
      padding[axis] = total / 2;
      padding[2 + axis] = total - total / 2;
    }
    attrs_.emplace_back("strides", integer_list({strides[0], strides[1]}));
    attrs_.emplace_back("padding", integer_list(padding));
  }

  Translation convolution(std::string_view kind, int activation_slot, int channel_axis) {
    weighted(channel_axis);
    const std::vector<int64_t>& filter = input(1).shape;
    if (filter.size() != 4) malformed("needs a filter of 4 dimensions");
    const Pair dilations{op_.options.scalar<int32_t>(activation_slot + 2, 1),
                         op_.options.scalar<int32_t>(activation_slot + 1, 1)};
    window({filter[1], filter[2]}, dilations);
    attrs_.emplace_back("dilations", integer_list({dilations[0], dilations[1]}));
    activation(activation_slot);
    return finish(kind, 3);
  }

  Translation finish(std::string_view kind, size_t operands) {
    Translation result{kind, {}, std::move(attrs_)};
    for (size_t position = 0; position < operands; ++position) {
      result.inputs.push_back(input_index(position));
    }
    return result;
  }

  const Model& model_;
  const Operator& op_;
  tenon::Attrs attrs_;
};

struct Builtin {
  std::string_view name;
  int options_type;  // in the schema's union; 0 if the options are not read
  Translation (Translator::*translate)();
};

constexpr std::array kBuiltins{
    Builtin{"ADD", 11, &Translator::add},
    Builtin{"AVERAGE_POOL_2D", 5, &Translator::average_pool2d},
    Builtin{"CONV_2D", 1, &Translator::conv2d},
    Builtin{"DEPTHWISE_CONV_2D", 2, &Translator::depthwise},
    Builtin{"FULLY_CONNECTED", 8, &Translator::fully_connected},
    Builtin{"RESHAPE", 0, &Translator::reshape},
    Builtin{"SOFTMAX", 9, &Translator::softmax},
};

const Builtin* find_builtin(const Operator& op) {
  for (const Builtin& builtin : kBuiltins) {
    if (!op.is_custom && op.name == builtin.name) return &builtin;
  }
  return nullptr;
}

}  // namespace

bool is_known(const Operator& op) { return find_builtin(op) != nullptr; }

std::variant<Translation, Lack> translate(const Model& model, const Operator& op) {
  const Builtin* const builtin = find_builtin(op);
  if (builtin == nullptr) return Lack{};
  if (op.options && builtin->options_type != 0 && op.options_type != builtin->options_type) {
    throw MalformedModel(op.describe() + " has the options of another operator");
  }
  try {
    Translator translator(model, op);
    return (translator.*builtin->translate)();
  } catch (const Lack& lack) {
    return lack;
  }
}

}  // namespace tflite
