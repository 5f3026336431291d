#include <fmt/format.h>

#include <cmath>
#include <tenon/draft/formulas.hpp>
#include <tenon/draft/kinds/nn.hpp>

namespace tenon::tensors {
namespace {

// A model's tensor of the wrong type is bad input. Left to the kernel, it would be a plugin's
// fault.
void require_operand(TenonKind kind, DType dtype) {
  const TenonKindInfo& info = *kind_info(kind);
  const std::string_view accepts = from_abi(info.fields[0].accepts);
  const bool fits = accepts == "real"      ? dtype.is_float()
                    : accepts == "integer" ? dtype.is_integer()
                    : accepts == "mask"    ? dtype.is_bool()
                    : accepts == "bits"    ? !dtype.is_float()
                                           : accepts != "number" || !dtype.is_bool();
  if (!fits) throw Error(fmt::format("'{}' does not take {}", from_abi(info.name), dtype.name()));
}

}  // namespace

Scalar Scalar::to(DType dtype) const {
  if (dtype.is_bool() && !node_.dtype().is_bool()) return apply(Ne::kKind, *this, 0);
  if (node_.is<Float>() && dtype.is_float()) return Scalar(real(node_.real(), dtype));
  if (node_.is<Int>() && is_plain_) return Scalar(integer(node_.integer(), dtype));
  return Scalar(cast(dtype, node_));
}

DType common_dtype(Scalar a, Scalar b) {
  if (a.is_plain_ && !b.is_plain_) std::swap(a, b);
  const DType own = a.dtype();
  const DType other = b.dtype();
  if (b.is_plain_ && !a.is_plain_ && !own.is_bool()) {
    if (own.is_float()) return own;
    if (other.is_float()) return kFloat32;
    if (own.wrap(b.node_.integer()) == b.node_.integer()) return own;
  }
  if (own.is_bool() || other.is_bool()) return own.is_bool() ? other : own;
  if (own.is_float() != other.is_float()) return own.is_float() ? own : other;
  return own.bits >= other.bits ? own : other;
}

Scalar apply(TenonKind kind, Scalar a) {
  require_operand(kind, a.dtype());
  return Scalar(make(kind, {a.node()}));
}

Scalar apply(TenonKind kind, Scalar a, Scalar b) {
  const DType dtype = common_dtype(a, b);
  require_operand(kind, dtype);
  const Node left = a.to(dtype).node();
  const Node right = b.to(dtype).node();
  // These fold what is trivial in an index.
  if (kind == Add::kKind) return Scalar(left + right);
  if (kind == Sub::kKind) return Scalar(left - right);
  if (kind == Mul::kKind) return Scalar(left * right);
  return Scalar(kind == FloorDiv::kKind && right.constant() == 1 ? left
                                                                 : make(kind, {left, right}));
}

// 0 - x would lose the sign of a zero.
Scalar operator-(Scalar a) { return a.dtype().is_float() ? a * -1 : 0 - a; }
Scalar operator+(Scalar a, Scalar b) { return apply(Add::kKind, a, b); }
Scalar operator-(Scalar a, Scalar b) { return apply(Sub::kKind, a, b); }
Scalar operator*(Scalar a, Scalar b) { return apply(Mul::kKind, a, b); }
Scalar operator/(Scalar a, Scalar b) { return apply(Div::kKind, a, b); }
Scalar floor_div(Scalar a, Scalar b) { return apply(FloorDiv::kKind, a, b); }
Scalar floor_mod(Scalar a, Scalar b) { return apply(FloorMod::kKind, a, b); }

Scalar operator<(Scalar a, Scalar b) { return apply(Lt::kKind, a, b); }
Scalar operator<=(Scalar a, Scalar b) { return apply(Le::kKind, a, b); }
Scalar operator>(Scalar a, Scalar b) { return apply(Gt::kKind, a, b); }
Scalar operator>=(Scalar a, Scalar b) { return apply(Ge::kKind, a, b); }
Scalar equals(Scalar a, Scalar b) { return apply(Eq::kKind, a, b); }
Scalar is_nan(Scalar a) { return apply(Ne::kKind, a, a); }
Scalar operator!(Scalar a) { return apply(Not::kKind, a); }
Scalar operator&&(Scalar a, Scalar b) { return apply(And::kKind, a, b); }
Scalar operator||(Scalar a, Scalar b) { return apply(Or::kKind, a, b); }

Scalar least(Scalar a, Scalar b) { return apply(Min::kKind, a, b); }
Scalar most(Scalar a, Scalar b) { return apply(Max::kKind, a, b); }
Scalar clamped(Scalar value, Scalar low, Scalar high) { return least(high, most(low, value)); }

Scalar choose(Scalar condition, Scalar a, Scalar b) {
  const DType dtype = common_dtype(a, b);
  require_operand(Select::kKind, condition.dtype());
  return Scalar(make(Select::kKind, {condition.node(), a.to(dtype).node(), b.to(dtype).node()}));
}

Scalar checked(Scalar index, const Extent& extent) {
  const DType dtype = common_dtype(index, extent);
  if (!index.dtype().is_integer()) throw Error("an index cannot be " + index.dtype().name());
  return Scalar(
      kinds::nn::Checked::make({index.to(dtype).node(), Scalar(extent).to(dtype).node()}));
}

Scalar combined(std::string_view function, Scalar a, Scalar b) {
  const bool grows = function == "sum" || function == "max";
  if (!grows && function != "product" && function != "min")
    throw Error(fmt::format("'{}' is not one of sum, product, max, min", function));
  if (a.dtype().is_bool()) return grows ? a || b : a && b;
  if (function == "sum") return a + b;
  if (function == "product") return a * b;
  const Scalar extreme = grows ? most(a, b) : least(a, b);
  return a.dtype().is_float() ? choose(is_nan(a), a, extreme) : extreme;
}

Scalar neutral(std::string_view function, DType dtype) {
  if (function == "sum" || function == "product")
    return Scalar(integer(function == "sum" ? 0 : 1, dtype));
  const bool is_lowest = function == "max";
  if (dtype.is_float()) return Scalar(real(is_lowest ? -INFINITY : INFINITY, dtype));
  const int64_t lowest = dtype.is_signed() ? INT64_MIN >> (64 - dtype.bits) : 0;
  return Scalar(integer(is_lowest ? lowest : ~lowest, dtype));
}

DType working_dtype(DType dtype) { return dtype.is_float() && dtype.bits < 32 ? kFloat32 : dtype; }

}  // namespace tenon::tensors
