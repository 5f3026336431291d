#include "device_mesh/symbols.hpp"

#include <fmt/core.h>

#include <charconv>
#include <tenon/draft/extents.hpp>
#include <tenon/draft/launch_plan.hpp>
#include <tenon/draft/search.hpp>
#include <tenon/module.hpp>

namespace tenon::device_mesh {
namespace {

constexpr int64_t kUsualExtent = 128;

// Ahead of a length, a batch is often 1. A plan that split only the batch would then idle.
bool is_batch_before_length(Node symbol, Graph graph) {
  return std::ranges::any_of(graph.params(), [&](Node param) {
    return shape_of(param)[0] == symbol && symbols_of({param}).size() > 1;
  });
}

}  // namespace

Symbols::Symbols(Graph graph, Node settings) : variables_(symbols_of(tensors_of(graph))) {
  for (const Node symbol : variables_)
    typical_.push_back(is_batch_before_length(symbol, graph) ? 1 : kUsualExtent);
  for (const Node setting : settings) {
    const std::string_view text = setting.text();
    const std::string_view name = text.substr(0, text.rfind('='));
    const std::string_view digits = text.substr(std::min(name.size() + 1, text.size()));
    int32_t value = 0;
    if (std::from_chars(digits.begin(), digits.end(), value).ptr != digits.end() || value < 1) {
      throw Error(
          graph.location(),
          fmt::format("'{}' in shard.typical must be NAME=NUMBER, from 1 to 2^31 - 1", text));
    }
    const auto symbol = std::ranges::find(variables_, name, &Node::text);
    if (symbol == variables_.end()) {
      throw Error(graph.location(),
                  fmt::format("'{}' in shard.typical is no symbol in the inputs' shapes", name));
    }
    typical_[symbol - variables_.begin()] = value;
  }
}

bool Symbols::is_formula(Node expression) const {
  if (expression.is<Int>()) return true;
  if (expression.is<Var>()) return std::ranges::count(variables_, expression) != 0;
  const bool is_arithmetic =
      (expression.kind() >= Add::kKind && expression.kind() <= ShiftRight::kKind) ||
      expression.is<Cast, Select, IfThenElse>();
  return is_arithmetic && (expression.dtype().is_integer() || expression.dtype().is_bool()) &&
         std::ranges::all_of(expression, [&](Node part) { return is_formula(part); });
}

bool Symbols::varies(Node expression) const {
  return is_formula(expression) && contains(expression, [](Node part) { return part.is<Var>(); });
}

int64_t Symbols::typical(Node formula) const {
  if (formula.is<Int>()) return formula.integer();
  return std::max<int64_t>(value_of(written(formula), typical_), 1);
}

// In the form of a launch plan's integers.
Node Symbols::written(Node formula) const {
  if (formula.is<Int>()) return integer(formula.integer());
  if (formula.is<Var>())
    return list(
        {str("extent"), integer(std::ranges::find(variables_, formula) - variables_.begin())});
  Nodes items{str(formula.kind_name()), str(formula.dtype().name())};
  for (const Node operand : formula) items.push_back(written(operand));
  return list(items);
}

int64_t value_of(Node written, std::span<const int64_t> extents) {
  TenonArguments arguments{};
  arguments.extents = extents.data();
  arguments.extent_count = extents.size();
  return gpu::HostValues{arguments, {}, {}}.evaluate(written);
}

bool are_always_equal(Node a, Node b) {
  if (a.is<List>()) return std::ranges::equal(a, b, are_always_equal);
  return tensors::Extent(a) == tensors::Extent(b);
}

}  // namespace tenon::device_mesh
