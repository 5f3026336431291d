#include "device_mesh/plan/time_model.hpp"

#include <cmath>

namespace tenon::device_mesh {
namespace {

constexpr double kOperationsPerFunction = 16;  // such as exp

// For a loop whose bounds vary, which is most often over a window's taps.
constexpr int64_t kGuessedIterations = 3;

int64_t iterations_of(For loop, const Symbols& symbols) {
  if (loop.start().is<Int>() && loop.stop().is<Int>())
    return Range{loop.start().integer(), loop.stop().integer()}.size();
  // As in the first iteration of the loops around it.
  const Node count = rewrite(loop.stop() - loop.start(), [&](Node node) {
    const bool is_other = node.is<Var>() && node.dtype().is_integer() && !symbols.is_formula(node);
    return is_other ? integer(0, node.dtype()) : node;
  });
  const bool may_divide_by_zero = contains(count, [](Node node) {
    return node.is<Div, Mod, FloorDiv, FloorMod>() && node[1].constant().value_or(0) == 0;
  });
  return symbols.varies(count) && !may_divide_by_zero ? symbols.typical(count) : kGuessedIterations;
}

double operations_under(Node node, const Symbols& symbols) {
  if (node.is<Load>()) return 1;
  if (node.is<Store>()) return 1 + operations_under(Store(node).value(), symbols);
  if (const For loop{node})
    return static_cast<double>(iterations_of(loop, symbols)) *
           operations_under(loop.body(), symbols);
  double total = node && node.size() > 0 && node.category() == "expr" ? 1 : 0;
  if (node.is<Exp, Log, Tanh, Erf, Sqrt>()) total = kOperationsPerFunction;
  for (const Node operand : node) total += operations_under(operand, symbols);
  return total;
}

}  // namespace

TimeModel TimeModel::from_options() {
  const double operations = option("gigaflops").real();
  const double bytes = option("gigabytes_per_second").real();
  const double latency = option("latency_us").real();
  const TimeModel model{bytes / operations, latency * bytes * 1000};
  if (operations <= 0 || bytes <= 0 || latency < 0 ||
      !std::isfinite(model.per_operation + model.per_collective)) {
    throw Error(
        "gigaflops and gigabytes_per_second must be positive, latency_us must not be negative, and "
        "all must be finite");
  }
  return model;
}

double operations_in(const Stage& stage, const Symbols& symbols) {
  // Register tiles leave only the multiplication and the addition.
  if (stage.reduction && analysis::product_of(stage.body[0])) return 2;
  return operations_under(stage.body, symbols);
}

}  // namespace tenon::device_mesh
