// Recognising what plain loops do: perfect nests, updates such as `x = x + term`, and products.
//
//   if (const std::optional<Update> update = update_of(statement)) {
//     const Node start = identity_of(update->operation, update->target.dtype());
//     ...
//
// These read forms only. Whether another buffer lies over the target, and whether loops may be
// reordered, is for `Dependences` to say. Link tenon::analysis.
#pragma once

#include <optional>
#include <tenon/analysis/bounds.hpp>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::analysis {

// Counts from 0 up to the extent.
struct Counter {
  Node var;
  Node extent;
};

using Counters = std::vector<Counter>;

// Loops that hold only one another, outermost first, around a body.
struct PerfectNest {
  Counters counters;
  Node body;  // a `seq`

  // With only the outer `depth` counters: the others are loops again.
  [[nodiscard]] PerfectNest outer(size_t depth) const;
  [[nodiscard]] Node as_loops() const { return outer(0).body; }
};

// The loops by which the nest could grow: those at the head of its body that hold only one another,
// and whose bounds depend neither on memory nor on a counter.
std::vector<For> rectangle_in(const PerfectNest& nest, Bounds& bounds);

// The next three number the points of counters in row-major order. No extent may be negative.

// int32 if the number of points is a constant that leaves room for rounding up, else int64.
DType index_type(const Counters& counters);
Node points_of(const Counters& counters, DType dtype);

// The counters' values at a point. With `lanes`, which must divide the last extent, `point` is the
// number of a run of points, and `lane` picks one of these.
Substitution values_at(const Counters& counters, Node point, int lanes = 1, Node lane = {});

// By how much the index grows with the counter, if that is a constant.
std::optional<int64_t> stride_of(Node index, Node counter, Bounds& bounds);

// A store of `target op term op term ...`, in any order and with any brackets. Its buffer appears
// neither in a term nor in its own indices. `fma(a, b, target)` adds the term `a * b`.
struct Update {
  Store store;
  Load target;
  TenonKind operation = TENON_KIND_None;  // add, mul, min, max, and, or
  Nodes terms;

  // As in `max(x, target)`, which passes over a NaN in x; `max(target, x)` takes that NaN.
  bool has_target_last = false;

  // All the terms, joined by the operation.
  [[nodiscard]] Node term() const;
};

std::optional<Update> update_of(Node statement);

// The value that an update's operation leaves unchanged; none for any other kind.
Node identity_of(TenonKind operation, DType dtype);

// An update that adds `a * b`. Each factor may be cast from its own dtype to the target's.
struct Product {
  Store store;
  Load target;
  Load a;
  Load b;
};

std::optional<Product> product_of(Node statement);

}  // namespace tenon::analysis
