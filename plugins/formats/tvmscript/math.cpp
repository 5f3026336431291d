#include "tvmscript/math.hpp"

#include <fmt/core.h>

#include <cmath>
#include <tenon/scalars.hpp>

namespace tenon::tvmscript {
namespace {

std::string_view function_of(Node node) { return node.kind_name().substr(sizeof("math")); }

bool is_native(DType dtype) { return dtype == kFloat32 || dtype == kFloat64; }

double compute(std::string_view function, double a, double b) {
  if (function == "tan") return std::tan(a);
  if (function == "asin") return std::asin(a);
  if (function == "acos") return std::acos(a);
  if (function == "atan") return std::atan(a);
  if (function == "sinh") return std::sinh(a);
  if (function == "cosh") return std::cosh(a);
  if (function == "asinh") return std::asinh(a);
  if (function == "acosh") return std::acosh(a);
  if (function == "atanh") return std::atanh(a);
  if (function == "log10") return std::log10(a);
  if (function == "log1p") return std::log1p(a);
  if (function == "atan2") return std::atan2(a, b);
  if (function == "hypot") return std::hypot(a, b);
  if (function == "copysign") return std::copysign(a, b);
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

}  // namespace tenon::tvmscript
