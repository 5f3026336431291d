#include "cuda_dyn_shared/residues.hpp"

#include <algorithm>
#include <numeric>
#include <tenon/analysis/bounds.hpp>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::cuda_dyn_shared {
namespace {

using analysis::Wide;

constexpr int64_t kLargest = int64_t{1} << 40;
constexpr int64_t kLongestPeriod = 256;

Residue reduced(Wide value, Wide modulus) {
  if (modulus == 0 || modulus > kLargest) return {};
  return {static_cast<int64_t>(value - analysis::floor_div(value, modulus) * modulus),
          static_cast<int64_t>(modulus)};
}

std::optional<Wide> exact_result(TenonKind kind, Wide a, Wide b) {
  const bool is_shift = b >= 0 && b < 32;
  switch (kind) {
    case Add::kKind: return a + b;
    case Sub::kKind: return a - b;
    case Mul::kKind: return a * b;
    case Div::kKind: return b == 0 ? std::nullopt : std::optional(a / b);
    case Mod::kKind: return b == 0 ? std::nullopt : std::optional(a % b);
    case FloorDiv::kKind: return b == 0 ? std::nullopt : std::optional(analysis::floor_div(a, b));
    case FloorMod::kKind:
      return b == 0 ? std::nullopt : std::optional(a - analysis::floor_div(a, b) * b);
    case Min::kKind: return std::min(a, b);
    case Max::kKind: return std::max(a, b);
    case Eq::kKind: return a == b;
    case Ne::kKind: return a != b;
    case Lt::kKind: return a < b;
    case Le::kKind: return a <= b;
    case Gt::kKind: return a > b;
    case Ge::kKind: return a >= b;
    case And::kKind:
    case BitAnd::kKind: return a & b;
    case Or::kKind:
    case BitOr::kKind: return a | b;
    case BitXor::kKind: return a ^ b;
    case ShiftLeft::kKind: return is_shift ? std::optional(a * (Wide{1} << b)) : std::nullopt;
    case ShiftRight::kKind: return is_shift ? std::optional(a >> b) : std::nullopt;
    default: return std::nullopt;
  }
}

Residue partial_result(TenonKind kind, Residue a, Residue b) {
  const bool divides = b.is_exact() && b.value > 0 && a.modulus % b.value == 0;
  switch (kind) {
    case Add::kKind: return reduced(Wide{a.value} + b.value, std::gcd(a.modulus, b.modulus));
    case Sub::kKind: return reduced(Wide{a.value} - b.value, std::gcd(a.modulus, b.modulus));
    case Mul::kKind:
      if (a.is_exact()) std::swap(a, b);
      if (!b.is_exact()) return {};
      if (b.value == 0) return b;
      return reduced(Wide{a.value} * b.value, analysis::magnitude(Wide{a.modulus} * b.value));
    case FloorDiv::kKind:
      return divides ? Residue{a.value / b.value, a.modulus / b.value} : Residue{};
    case FloorMod::kKind:
      if (divides) return {a.value % b.value, 0};
      return b.is_exact() && b.value > 0 ? reduced(a.value, std::gcd(a.modulus, b.value))
                                         : Residue{};
    case BitAnd::kKind:
      if (!b.is_exact() || b.value > kLargest || b.value < 0 || (b.value & (b.value + 1)) != 0)
        return {};
      return partial_result(FloorMod::kKind, a, {b.value + 1, 0});
    case And::kKind:
    case Or::kKind: {
      const Residue decisive{kind == Or::kKind ? 1 : 0, 0};
      return a == decisive || b == decisive ? decisive : Residue{};
    }
    default: return {};
  }
}

}  // namespace

Formulas::Cell Formulas::compile(Node expression) {
  if (const auto known = cells_.find(expression); known != cells_.end()) return known->second;
  const DType dtype = expression.dtype();
  if (!expression || !(dtype.is_integer() || dtype.is_bool()) || dtype.scalar() == kUInt64)
    return 0;
  if (expression.kind() >= TENON_CORE_KIND_COUNT && expression.kind_name() == gpu::simt::kLane)
    return kLane;
  if (const auto found = definitions_.find(expression); found != definitions_.end()) {
    const Cell cell = compile(found->second);
    return cells_[expression] = cell;
  }
  Operation operation{expression.kind(), dtype, 0, {}};
  const bool is_computed =
      (expression.kind() >= Add::kKind && expression.kind() <= ShiftRight::kKind) ||
      expression.is<Cast, Select, IfThenElse, Ramp, Broadcast>();
  for (size_t index = 0; is_computed && index < expression.size(); ++index) {
    operation.operands.at(index) = compile(expression[index]);
  }
  operation.result = values_.size();
  values_.push_back(expression.is<Int>() ? Residue{expression.integer(), 0} : Residue{});
  if (is_computed) operations_.push_back(operation);
  return cells_[expression] = operation.result;
}

int64_t Formulas::period(Node variable) const {
  if (!uses(variable)) return 1;
  std::vector<bool> follows(values_.size());
  follows[cells_.at(variable)] = true;
  int64_t period = 1;
  for (const Operation& operation : operations_) {
    const auto [a, b, c] = operation.operands;
    follows[operation.result] = follows[a] || follows[b] || follows[c];
    const bool is_remainder = operation.kind == FloorMod::kKind || operation.kind == BitAnd::kKind;
    if (!is_remainder || !follows[a] || !values_[b].is_exact()) continue;
    const int64_t divisor = values_[b].value;
    if (divisor < 1 || divisor > kLongestPeriod) continue;
    const int64_t both = std::lcm(period, divisor + (operation.kind == BitAnd::kKind ? 1 : 0));
    if (both <= kLongestPeriod) period = both;
  }
  return period;
}

void Formulas::evaluate(int64_t lane) {
  const auto apply = [](TenonKind kind, Residue a, Residue b) {
    if (!a.is_exact() || !b.is_exact()) return partial_result(kind, a, b);
    const std::optional<Wide> result = exact_result(kind, a.value, b.value);
    return result ? Residue{static_cast<int64_t>(*result), 0} : Residue{};
  };
  for (const Operation& operation : operations_) {
    if (lane > 0 && operation.dtype.lanes == 1) continue;  // as it was for lane 0
    const Residue a = values_[operation.operands[0]];
    const Residue b = values_[operation.operands[1]];
    Residue& result = values_[operation.result];
    switch (operation.kind) {
      case Cast::kKind:
      case Broadcast::kKind: result = a; break;
      case Not::kKind: result = apply(Eq::kKind, a, {0, 0}); break;
      case Ramp::kKind: result = apply(Add::kKind, a, apply(Mul::kKind, b, {lane, 0})); break;
      case Select::kKind:
      case IfThenElse::kKind:
        result = !a.is_exact() ? Residue{} : a.value != 0 ? b : values_[operation.operands[2]];
        break;
      default: result = apply(operation.kind, a, b);
    }
    if (result.is_exact()) {
      result.value = operation.dtype.wrap(result.value);
    } else if (operation.dtype.bits < 32 || !operation.dtype.is_signed()) {
      result = {};
    }
  }
}

}  // namespace tenon::cuda_dyn_shared
