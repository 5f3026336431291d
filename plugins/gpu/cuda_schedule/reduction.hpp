// Loops that fold terms into one element: sums, products, minima and maxima.
#pragma once

#include "cuda_schedule/uses.hpp"

namespace tenon::cuda_schedule {

// How a term joins the result so far.
struct Fold {
  TenonKind operation = TENON_KIND_None;
  bool has_target_last = false;  // as in `max(x, target)`, which passes over a NaN in x
  bool keeps_nan = false;        // `select(target != target, target, max(target, x))`

  bool operator==(const Fold&) const = default;
  [[nodiscard]] Node operator()(Node so_far, Node term) const;
  [[nodiscard]] Node identity(DType dtype) const { return analysis::identity_of(operation, dtype); }

  // `max(target, x)` forgets all that came before a NaN.
  [[nodiscard]] bool depends_on_order(DType dtype) const;
};

// The store `target = fold(target, term)`.
struct FoldStep {
  Fold fold;
  Load target;
  Node term;

  // The same store with another term.
  [[nodiscard]] Node taking(Node other) const;
};

std::optional<FoldStep> fold_step_of(Node statement);

// If the statements end with names and then a store, that gets their values instead.
Nodes with_names_opened(Node statements);

// A nest's body, around a rectangle of loops that only take such a step. The term reads nothing
// that the body writes or binds.
struct Reduction {
  Node before;
  Counters counters;
  FoldStep step;
  Node after;
  Node has_terms;  // none if it surely has

  // The body with other steps in the place of the loops.
  [[nodiscard]] Node with_steps(Node steps) const;
};

// The body must have no other loop.
std::optional<Reduction> reduction_in(const PerfectNest& nest, Host& host);

}  // namespace tenon::cuda_schedule
