#include "tvmscript/math.hpp"

#include <fmt/core.h>

#include <cmath>
#include <tenon/scalars.hpp>

namespace tenon::script {
namespace {

std::string_view function_of(Node node) { return node.kind_name().substr(sizeof("math")); }

bool is_native(DType dtype) { return dtype == kFloat32 || dtype == kFloat64; }

double compute(std::string_view function, double a, double b) {
#define TENON_ONE(name) \
  if (function == #name) return std::name(a);
#define TENON_TWO(name) \
  if (function == #name) return std::name(a, b);
  TENON_MATH_FUNCTIONS(TENON_ONE, TENON_TWO)
  throw Error(fmt::format("there is no function '{}'", function));
}

}  // namespace

Node expand_math(Node node) {
  const DType dtype = node.dtype();
  if (is_native(dtype)) return {};
  if (dtype.lanes == 1) {
    return cast(dtype, map_operands(node, [](Node operand) { return cast(kFloat32, operand); }));
  }
  Nodes lanes;
  Nodes picks;
  for (int lane = 0; lane < dtype.lanes; ++lane) {
    picks.push_back(integer(lane));
    lanes.push_back(map_operands(node, [&](Node operand) {
      return make(Shuffle::kKind, {list({operand}), list({picks.back()})});
    }));
  }
  return make(Shuffle::kKind, {list(lanes), list(picks)});
}

void evaluate_math(Node node, std::span<const DLTensor> operands,
                   std::span<const DLTensor> results) {
  const DType dtype = node.dtype();
  store_float(results[0].data, dtype,
              compute(function_of(node), load_number(operands.front().data, dtype),
                      load_number(operands.back().data, dtype)));
}

std::optional<Emitted> emit_math(Node node, const std::vector<std::string>& operands) {
  if (!is_native(node.dtype())) return std::nullopt;
  return Emitted{fmt::format("{}{}({}{})", function_of(node), node.dtype() == kFloat32 ? "f" : "",
                             operands[0], operands.size() == 2 ? ", " + operands[1] : ""),
                 {"#include <math.h>"}};
}

}  // namespace tenon::script
