#include "tflite/builtins.hpp"

#include <fmt/format.h>

#include <tenon/scalars.hpp>

#include "tflite/sizes.hpp"

namespace tenon::tflite {

Node type_of(const Tensor& tensor) {
  if (!tensor.unsupported.empty()) throw Lack{tensor.unsupported};
  return tenon::tensor_type(tenon::integer_list(tensor.shape),
                            tenon::DType::parse(tensor.type.name).value());
}

int64_t count_of(Node type) {
  int64_t count = 1;
  for (const Node extent : type[0]) count *= extent.integer();
  return count;
}

Nodes Translator::translate() {
  if (const std::optional<Node> sizes = fold_arithmetic(*this)) return {*sizes};
  for (const auto table : {layers(), movements()}) {
    for (const Builtin& builtin : table) {
      if (!op.is_custom && op.name == builtin.name) return translate_as(builtin);
    }
  }
  throw Lack{};
}

Nodes Translator::translate_as(const Builtin& builtin) {
  constexpr int kMostFields = 32;
  if (op.options && builtin.options.type != 0) {
    if (op.options_type != builtin.options.type) malformed("has the options of another operator");
    for (int slot = builtin.options.fields; slot < kMostFields; ++slot) {
      if (op.options.has(slot)) throw Lack{fmt::format("an unknown option, number {}", slot)};
    }
  }
  inputs_read_.clear();
  const Nodes results = builtin.translate(*this);
  for (size_t position = 0; position < op.inputs.size(); ++position) {
    if (has_input(position) && !inputs_read_.contains(position))
      throw Lack{fmt::format("an unknown input, number {}", position)};
  }
  return results;
}

void Translator::malformed(std::string_view what) const {
  throw MalformedModel(fmt::format("{} {}", op.describe(), what));
}

void Translator::require_result(const Shape& shape, size_t position) const {
  const Tensor& result = output(position);
  if (result.shape == shape) return;
  throw tenon::Error(fmt::format(
      "{} gives the shape [{}], but the file stores [{}] for {}; shapes are not "
      "inferred, so convert the model with fixed sizes",
      op.describe(), fmt::join(shape, ", "), fmt::join(result.shape, ", "), result.describe()));
}

size_t Translator::axis_among(int64_t axis, size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) malformed(fmt::format("has no axis {}", axis));
  return axis < 0 ? axis + count : axis;
}

void Translator::require_count(int slot, size_t count) const {
  const int64_t stated = option<int32_t>(slot);
  if (stated != 0 && stated != static_cast<int64_t>(count))
    malformed(fmt::format("has {} parts, but its options say {}", count, stated));
}

void Translator::require_index_type(int slot) const {
  const int code = option<uint8_t>(slot);
  if (code != 0 && code != (output().type.name == "int64" ? kInt64Code : kInt32Code))
    malformed("has a result of another type than its options say");
}

bool Translator::has_input(size_t position) const {
  return position < op.inputs.size() && op.inputs[position] != kAbsentTensor;
}

const Tensor& Translator::input(size_t position) const {
  if (!has_input(position)) malformed(fmt::format("lacks input {}", position));
  inputs_read_.insert(position);
  return model_.tensors[op.inputs[position]];
}

const Tensor& Translator::output() const {
  if (op.outputs.size() != 1) malformed("must have one output");
  return output(0);
}

const Tensor& Translator::output(size_t position) const {
  if (position >= op.outputs.size()) malformed(fmt::format("lacks output {}", position));
  return model_.tensors[op.outputs[position]];
}

Shape Translator::integers(size_t position, std::string_view role) const {
  const Tensor& tensor = input(position);
  if (tensor.type.name != "int32" && tensor.type.name != "int64") {
    malformed(fmt::format("needs {} of int32 or int64", role));
  }
  if (tensor.elements() == 0) return {};
  const Node constant = value(position);
  if (!constant.is<tenon::Blob>()) throw Lack{fmt::format("{} that is not constant", role)};
  Shape numbers;
  for (size_t at = 0; at < constant.text().size(); at += tensor.type.bytes) {
    const int64_t number = tenon::load_integer(&constant.text()[at], constant.dtype());
    numbers.push_back(std::clamp<int64_t>(number, INT32_MIN, INT32_MAX));
  }
  return numbers;
}

Node Translator::make(std::string_view kind, Nodes operands, Node type) {
  return fold_movement(
      tenon::make(tenon::find_kind(kind), std::move(operands), std::exchange(attrs_, {}), type));
}

}  // namespace tenon::tflite
