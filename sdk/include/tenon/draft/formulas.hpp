// The scalar formulas inside `nn.map` and `nn.tabulate`, written as C++. Link tenon::tensors.
//
//   x * clamped(x + 3, 0, 6) / 6
//
// A plain number takes the other side's dtype if it fits. Otherwise floats win, then the wider.
#pragma once

#include <tenon/draft/extents.hpp>

namespace tenon::tensors {

class Scalar {
 public:
  template <std::integral Integer = int>
  Scalar(Integer value = 0) : node_(integer(static_cast<int64_t>(value))), is_plain_(true) {}
  Scalar(double value) : node_(real(value, kFloat64)), is_plain_(true) {}
  Scalar(const Extent& extent) : node_(extent.node()), is_plain_(node_.is<Int>()) {}
  explicit Scalar(Node node) : node_(node) {}

  [[nodiscard]] Node node() const { return node_; }
  [[nodiscard]] DType dtype() const { return node_.dtype(); }

  // Converts as C does.
  [[nodiscard]] Scalar to(DType dtype) const;

  // The dtype in which the two are combined.
  friend DType common_dtype(Scalar a, Scalar b);

 private:
  Node node_;
  bool is_plain_ = false;
};

using Scalars = std::vector<Scalar>;

// Any core kind of one operand or two: apply(Exp::kKind, x).
Scalar apply(TenonKind kind, Scalar a);
Scalar apply(TenonKind kind, Scalar a, Scalar b);

Scalar operator-(Scalar a);
Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
Scalar operator/(Scalar a, Scalar b);  // integers round toward zero
Scalar floor_div(Scalar a, Scalar b);
Scalar floor_mod(Scalar a, Scalar b);

Scalar operator<(Scalar a, Scalar b);
Scalar operator<=(Scalar a, Scalar b);
Scalar operator>(Scalar a, Scalar b);
Scalar operator>=(Scalar a, Scalar b);
Scalar equals(Scalar a, Scalar b);
Scalar is_nan(Scalar a);
Scalar operator!(Scalar a);
Scalar operator&&(Scalar a, Scalar b);
Scalar operator||(Scalar a, Scalar b);

// Both give b if either is a NaN, so `clamped` keeps one.
Scalar least(Scalar a, Scalar b);
Scalar most(Scalar a, Scalar b);
Scalar clamped(Scalar value, Scalar low, Scalar high);

// Both sides may be computed.
Scalar choose(Scalar condition, Scalar a, Scalar b);

// The index. The run ends with an error unless it is from 0 to below the extent.
Scalar checked(Scalar index, const Extent& extent);

// What "sum", "product", "max" or "min" makes of two numbers. All keep a NaN.
Scalar combined(std::string_view function, Scalar a, Scalar b);

// What it gives for no numbers.
Scalar neutral(std::string_view function, DType dtype);

// Floats of 16 bits are computed in 32.
DType working_dtype(DType dtype);

}  // namespace tenon::tensors
