#include "onnx/call.hpp"

#include <algorithm>

namespace tenon::onnx {
namespace {

// Attributes are counts, axes and the like. This keeps arithmetic on them from overflowing.
constexpr int64_t kLargestAttribute = INT32_MAX;

Lack not_known(Tensor input, size_t position) {
  return {fmt::format("an input {} that is computed", position), input};
}

}  // namespace

Call::Call(kinds::onnx::Operator node)
    : inputs(node.inputs().begin(), node.inputs().end()), node_(node) {
  for (const int64_t position : node.absent_inputs().integers()) {
    require(position >= 0 && position <= std::ssize(inputs), "it has no input {}", position);
    inputs.insert(inputs.begin() + position, Tensor());
  }
}

bool Call::wants(int64_t output) const {
  return std::ranges::count(node_.outputs().integers(), output) != 0;
}

int64_t Call::output_count() const {
  return node_.outputs()[node_.outputs().size() - 1].integer() + 1;
}

Tensor Call::operator[](size_t position) const {
  require(bool(optional(position)), "its input {} is missing", position);
  return inputs[position];
}

Tensor Call::optional(size_t position) const {
  return position < inputs.size() ? inputs[position] : Tensor();
}

Shape Call::extents(size_t position) const {
  const Tensor input = (*this)[position];
  if (input.count() == 0) return {};
  if (!input.is_known()) throw not_known(input, position);
  return input.extents();
}

Axes Call::constants(size_t position) const {
  Axes values;
  for (const Extent& extent : extents(position)) {
    const std::optional<int64_t> value = extent.constant();
    if (!value) throw not_known(inputs[position], position);
    values.push_back(*value);
  }
  return values;
}

std::vector<double> Call::numbers(size_t position) const {
  const Tensor input = (*this)[position];
  if (input.count() == 0) return {};
  if (!input.is<Blob>()) throw not_known(input, position);
  return input.numbers();
}

Extent Call::single(size_t position) const {
  require((*this)[position].count() == 1, "its input {} must be one number", position);
  return extents(position)[0];
}

Node Call::attribute(std::string_view name) {
  read_.insert(name);
  return node_.attributes().attr(name);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) {
  const Node value = attribute(name);
  if (!value && otherwise) return *otherwise;
  require(value.is<Int>() && value.integer() >= -kLargestAttribute &&
              value.integer() <= kLargestAttribute,
          "its attribute {} must be an integer of 32 bits", name);
  return value.integer();
}

double Call::real(std::string_view name, double otherwise) {
  const Node value = attribute(name);
  require(!value || value.is<Float>(), "its attribute {} must be a float", name);
  return value ? value.real() : otherwise;
}

Axes Call::integers(std::string_view name, Axes otherwise) {
  const Node value = attribute(name);
  if (!value) return otherwise;
  require(value.is<List>() && std::ranges::all_of(value, &Node::is<Int>),
          "its attribute {} must be a list of integers", name);
  return value.integers();
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) {
  const Node value = attribute(name);
  if (value.text().empty() && (!value || value.is<Str>())) return *choices.begin();
  if (std::ranges::count(choices, value.text()) == 0)
    throw Lack{fmt::format("{}={}", name, value.text())};
  return value.text();
}

void Call::refuse_unread_attributes() const {
  for (const auto& [name, value] : node_.attributes().attrs()) {
    if (!read_.contains(name)) throw Lack{fmt::format("the attribute {}", name)};
  }
}

Axes Call::integers_or_input(std::string_view name, size_t position) {
  return optional(position) ? constants(position) : integers(name);
}

void Call::check_at_run_time(Scalar condition, std::string_view what) {
  checks.push_back(
      make(Assert::kKind, {condition.node(), str(fmt::format("{}: {}", description(), what))}));
}

void Call::assume_ordered(const Extent& low, const Extent& high, std::string_view what) {
  require((high - low).highest() >= 0, "{}", what);
  if ((high - low).lowest() < 0) check_at_run_time(Scalar(low) <= Scalar(high), what);
}

Extent Call::same(const Extent& a, const Extent& b, std::string_view what) {
  if (a == b) return a;
  const std::string message =
      fmt::format("{} must be equal, but are {} and {}", what, a.text(), b.text());
  require((a - b).lowest() <= 0 && (a - b).highest() >= 0, "{}", message);
  check_at_run_time(equals(a, b), message);
  return b.constant() || (b.node().is<Var>() && !a.node().is<Var, Int>()) ? b : a;
}

Tensor Call::shaped(Tensor x, const Shape& shape) {
  require(x.rank() == std::ssize(shape), "an input has the shape {}, and needs {}",
          to_text(x.shape()), to_text(shape));
  for (const int64_t axis : all_axes(x.rank())) same(x.extent(axis), shape[axis], "two extents");
  return reshape(x, shape);
}

Tensors Call::agreeing(Tensors tensors, int64_t last_axes_apart) {
  std::map<int64_t, Extent> common;  // by axis, from the end
  for (const Tensor each : tensors) {
    for (int64_t axis = -each.rank(); axis < -last_axes_apart; ++axis) {
      if (each.extent(axis) == 1) continue;
      Extent& extent = common.emplace(axis, each.extent(axis)).first->second;
      extent = same(extent, each.extent(axis), "extents that broadcast");
    }
  }
  for (Tensor& each : tensors) {
    Shape shape = each.shape();
    for (int64_t axis = -each.rank(); axis < -last_axes_apart; ++axis) {
      if (each.extent(axis) != 1) shape[each.axis(axis)] = common[axis];
    }
    each = reshape(each, shape);
  }
  return tensors;
}

std::string Call::description() const {
  return node_.name() ? fmt::format("{} '{}'", node_.op().text(), node_.name().text())
                      : std::string(node_.op().text());
}

}  // namespace tenon::onnx
