// Integer expressions, compiled for evaluating many times on values that are known in part.
#pragma once

#include <array>
#include <cstdint>
#include <tenon/sdk.hpp>
#include <unordered_map>
#include <vector>

namespace tenon::cuda_dyn_shared {

// value + any multiple of modulus. A modulus of 0 is exact, and one of 1 says nothing.
struct Residue {
  int64_t value = 0;
  int64_t modulus = 1;

  [[nodiscard]] bool is_exact() const { return modulus == 0; }
  friend auto operator<=>(const Residue&, const Residue&) = default;
};

// Where a value is not exact, 32 and 64 bits are taken not to wrap: such an index is out of bounds.
class Formulas {
 public:
  using Cell = size_t;

  explicit Formulas(const Substitution& definitions) : definitions_(definitions) {}

  // A variable that has no definition is an input, and unknown until it is set.
  Cell compile(Node expression);
  [[nodiscard]] bool uses(Node variable) const { return cells_.contains(variable); }

  // A number modulo which the variable decides the remainders that are taken of it.
  [[nodiscard]] int64_t period(Node variable) const;

  static constexpr Cell kLane = 1;  // the input that every `simt.lane` stands for

  Residue& operator[](Cell cell) { return values_[cell]; }
  void evaluate(int64_t lane);  // lane 0 comes first: the others reuse its scalars

 private:
  struct Operation {
    TenonKind kind;
    DType dtype;
    Cell result;
    std::array<Cell, 3> operands;
  };

  const Substitution& definitions_;
  std::unordered_map<Node, Cell> cells_;
  std::vector<Operation> operations_;
  std::vector<Residue> values_{kLane + 1};
};

}  // namespace tenon::cuda_dyn_shared
