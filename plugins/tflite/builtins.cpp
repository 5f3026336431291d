#include "builtins.hpp"

#include <fmt/core.h>

#include <tenon/scalars.hpp>

namespace tflite {

Node type_of(const Tensor& tensor) {
  if (!tensor.unsupported.empty()) throw Lack{tensor.unsupported};
  return tenon::tensor_type(tenon::integer_list(tensor.shape),
                            tenon::DType::parse(tensor.type.name).value());
}

Nodes Translator::translate() {
  for (const auto table : {layers(), movements()}) {
    for (const Builtin& builtin : table) {
      if (op.is_custom || op.name != builtin.name) continue;
      if (op.options && builtin.options_type != 0 && op.options_type != builtin.options_type) {
        malformed("has the options of another operator");
      }
      return builtin.translate(*this);
    }
  }
  throw Lack{};
}

void Translator::malformed(std::string_view what) const {
  throw MalformedModel(fmt::format("{} {}", op.describe(), what));
}

bool Translator::has_input(size_t position) const {
  return position < op.inputs.size() && op.inputs[position] != kAbsentTensor;
}

const Tensor& Translator::input(size_t position) const {
  if (!has_input(position)) malformed(fmt::format("lacks input {}", position));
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
  return tenon::make(tenon::find_kind(kind), std::move(operands), std::exchange(attrs_, {}), type);
}

}  // namespace tflite
