// What an index is known to be a multiple of, and which of its terms a division discards.
// Link tenon::analysis.
#pragma once

#include <numeric>
#include <optional>
#include <tenon/analysis/bounds.hpp>

namespace tenon::analysis {

// The largest divisor of `whole` that is known to divide the index: of 16 and `i * (n * 8) + 24`
// it is 8. Unless `whole` is a power of two, the index is taken not to wrap. It looks `depth`
// operations into what is not a sum.
inline int64_t known_divisor(Node index, int64_t whole, Bounds& bounds, int depth = 8) {
  const auto of_atom = [&](Node atom) -> Wide {
    if (depth == 0 || !is_index_type(atom.dtype())) return 1;
    const auto of = [&](size_t at) { return known_divisor(atom[at], whole, bounds, depth - 1); };
    if (atom.is<Mul>()) return Wide{of(0)} * of(1) % whole;
    if (atom.is<Add, Sub, Min, Max, Mod, FloorMod>()) return std::gcd(of(0), of(1));
    if (atom.is<Select, IfThenElse>()) return std::gcd(of(1), of(2));
    return atom.is<Cast>() && is_index_type(atom[0].dtype()) ? of(0) : 1;
  };
  const Affine form = bounds.through_lets(bounds.affine(index));
  int64_t divisor = std::gcd(whole, static_cast<int64_t>(form.constant % whole));
  for (const Term& term : form.terms) {
    if (term.factor % divisor == 0) continue;
    const Wide multiple = term.factor % whole * of_atom(term.atom);
    divisor = std::gcd(divisor, static_cast<int64_t>(multiple % whole));
  }
  return divisor;
}

// A form as `coarse * step + fine`, where `fine` stays within [0, step).
struct SplitForm {
  Affine coarse;
  int64_t step = 0;
  Affine fine;

  // The quotient or the remainder, rounding down, by a multiple of the step. With a step of 4,
  // `(i * 4 + j) // 64` is `i // 16`, and `(i * 4 + j) % 64` is `i % 16 * 4 + j`.
  [[nodiscard]] Node divided(int64_t divisor, bool is_quotient, DType dtype) const {
    const Node steps = to_expression(coarse, dtype);
    if (is_quotient) return binary<FloorDiv>(steps, divisor / step);
    return binary<FloorMod>(steps, divisor / step) * step + to_expression(fine, dtype);
  }
};

// The step is the largest that divides `multiple`, which may be 0, and the terms that are not fine.
// None unless some are fine, and those stay below it.
template <std::predicate<const Term&> Test>
std::optional<SplitForm> split_form(const Affine& form, int64_t multiple, Bounds& bounds,
                                    const Test& is_fine) {
  SplitForm split{{}, multiple, {}};
  for (const Term& term : form.terms) {
    if (magnitude(term.factor) > INT64_MAX) return std::nullopt;
    (is_fine(term) ? split.fine : split.coarse).terms.push_back(term);
    if (!is_fine(term)) split.step = std::gcd(split.step, static_cast<int64_t>(term.factor));
  }
  if (split.fine.terms.empty() || split.step < 2) return std::nullopt;
  for (Term& term : split.coarse.terms) term.factor /= split.step;
  split.coarse.constant = floor_div(form.constant, split.step);
  split.fine.constant = form.constant - split.coarse.constant * split.step;
  if (!bounds.range(split.fine).within({0, split.step - 1})) return std::nullopt;
  return split;
}

}  // namespace tenon::analysis
