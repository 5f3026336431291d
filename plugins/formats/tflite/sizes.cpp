#include "tflite/sizes.hpp"

#include <algorithm>
#include <deque>
#include <tenon/analysis/bounds.hpp>
#include <tenon/kind_services.hpp>
#include <tenon/scalars.hpp>

namespace tenon::tflite {
namespace {

// Anything longer is data, which is left to run time.
constexpr int64_t kMostElements = 64;

bool holds_sizes(Node type) {
  return type.is<TensorType>() && (type.dtype() == kInt32 || type.dtype() == kInt64) &&
         count_of(type) <= kMostElements;
}

bool holds_sizes(const Tensor& tensor) {
  return (tensor.type.name == "int32" || tensor.type.name == "int64") && tensor.scales.empty() &&
         tensor.shape.size() <= 1 && tensor.elements() <= kMostElements;
}

// `Translator::integers` clamps to the ends of this range, so those are not trusted.
bool is_size(int64_t number) { return number > INT32_MIN && number < INT32_MAX; }

std::optional<int64_t> combined(std::string_view name, int64_t a, int64_t b) {
  if (!is_size(a) || !is_size(b)) return std::nullopt;
  if (name == "ADD" || name == "SUM") return a + b;
  if (name == "SUB") return a - b;
  if (name == "MUL" || name == "REDUCE_PROD") return a * b;
  if (name == "MAXIMUM" || name == "REDUCE_MAX") return std::max(a, b);
  if (name == "MINIMUM" || name == "REDUCE_MIN") return std::min(a, b);
  if (b == 0) return std::nullopt;
  if (name == "DIV") return a / b;
  const auto quotient = static_cast<int64_t>(analysis::floor_div(a, b));
  if (name == "FLOOR_DIV") return quotient;
  return name == "FLOOR_MOD" ? std::optional(a - quotient * b) : std::nullopt;
}

std::optional<Shape> elementwise(std::string_view name, Shape a, Shape b) {
  if (a.size() == 1) a = Shape(b.size(), a[0]);
  if (b.size() == 1) b = Shape(a.size(), b[0]);
  if (a.size() != b.size()) return std::nullopt;
  for (size_t index = 0; index < a.size(); ++index) {
    const std::optional<int64_t> result = combined(name, a[index], b[index]);
    if (!result) return std::nullopt;
    a[index] = *result;
  }
  return a;
}

std::optional<Shape> reduced(std::string_view name, const Shape& numbers, const Shape& axes) {
  if (axes.empty()) return numbers;
  if (axes != Shape{0} && axes != Shape{-1}) return std::nullopt;
  if (numbers.empty()) return name == "REDUCE_PROD" ? std::optional(Shape{1}) : std::nullopt;
  std::optional<int64_t> total = numbers[0];
  for (size_t index = 1; total && index < numbers.size(); ++index)
    total = combined(name, *total, numbers[index]);
  return total ? std::optional(Shape{*total}) : std::nullopt;
}

std::optional<Shape> broadcast_shapes(Shape a, Shape b) {
  const size_t rank = std::max(a.size(), b.size());
  for (Shape* side : {&a, &b}) side->insert(side->begin(), rank - side->size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a;
}

std::optional<Shape> range(const std::vector<Shape>& operands) {
  for (const Shape& operand : operands) {
    if (operand.size() != 1 || !is_size(operand[0])) return std::nullopt;
  }
  const int64_t stop = operands[1][0];
  const int64_t step = operands[2][0];
  Shape numbers;
  for (int64_t next = operands[0][0]; step > 0 ? next < stop : next > stop; next += step) {
    if (std::ssize(numbers) > kMostElements) return std::nullopt;
    numbers.push_back(next);
  }
  return numbers;
}

std::optional<Shape> computed(const Translator& it, const std::vector<Shape>& operands) {
  const std::string_view name = it.op.name;
  if (operands.size() == 1) {
    if (name == "NEG") return elementwise("SUB", {0}, operands[0]);
    return name == "CAST" ? std::optional(operands[0]) : std::nullopt;
  }
  if (operands.size() != 2)
    return name == "RANGE" && operands.size() == 3 ? range(operands) : std::nullopt;
  if (name == "BROADCAST_ARGS") return broadcast_shapes(operands[0], operands[1]);
  if (name == "SUM" || name.starts_with("REDUCE_")) return reduced(name, operands[0], operands[1]);
  const bool has_activation = it.option<uint8_t>(AddOptions::fused_activation_function) != 0;
  return has_activation ? std::nullopt : elementwise(name, operands[0], operands[1]);
}

DLTensor tensor_over(std::string& bytes, Node type, Shape& shape) {
  const DType dtype = type.dtype();
  shape = type[0].integers();
  return {.data = bytes.data(),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = {static_cast<uint8_t>(dtype.code), static_cast<uint8_t>(dtype.bits), 1},
          .shape = shape.data(),
          .strides = nullptr,
          .byte_offset = 0};
}

}  // namespace

Node integer_constant(Node type, const Shape& numbers) {
  const DType dtype = type.dtype();
  std::vector<char> bytes(numbers.size() * dtype.bytes());
  for (size_t index = 0; index < numbers.size(); ++index)
    store_integer(&bytes[index * dtype.bytes()], dtype, numbers[index]);
  return blob(type, std::span<const char>(bytes));
}

std::optional<Node> fold_arithmetic(const Translator& it) {
  if (it.op.is_custom || it.op.outputs.size() != 1 || !holds_sizes(it.output()))
    return std::nullopt;
  if (it.op.name == "RANK" && it.output().elements() == 1)
    return integer_constant(type_of(it.output()), {std::ssize(it.input(0).shape)});
  std::vector<Shape> operands;
  for (size_t position = 0; position < it.op.inputs.size(); ++position) {
    if (!it.has_input(position) || !holds_sizes(it.input(position))) return std::nullopt;
    if (it.input(position).elements() != 0 && !it.value(position).is<Blob>()) return std::nullopt;
    operands.push_back(it.integers(position, "an operand"));
  }
  const std::optional<Shape> result = computed(it, operands);
  if (!result || std::ssize(*result) != it.output().elements() ||
      !std::all_of(result->begin(), result->end(), is_size)) {
    return std::nullopt;
  }
  return integer_constant(type_of(it.output()), *result);
}

Node fold_movement(Node value) {
  const Node type = value.type();
  const auto is_constant = [](Node operand) { return operand.is<Blob>(); };
  if (!holds_sizes(type) || !std::all_of(value.begin(), value.end(), is_constant)) return value;
  if (value.is<Reshape>()) return blob(type, std::span(value[0].text()));

  std::deque<std::string> contents;
  std::deque<Shape> shapes;
  std::vector<DLTensor> operands;
  for (const Node operand : value) {
    operands.push_back(
        tensor_over(contents.emplace_back(operand.text()), operand.type(), shapes.emplace_back()));
  }
  std::string bytes(count_of(type) * type.dtype().bytes(), 0);
  const DLTensor result = tensor_over(bytes, type, shapes.emplace_back());
  const auto evaluator =
      acquire<TenonEvaluator>(TENON_EVALUATOR, value.kind_name(), Need::kRequired);
  check(evaluator->evaluate(evaluator.call, value.handle(), operands.data(), operands.size(),
                            &result, 1));
  return blob(type, std::span<const char>(bytes));
}

}  // namespace tenon::tflite
