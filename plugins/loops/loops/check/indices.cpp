// Refuses an access that is out of bounds whatever the inputs are. Where bounds cannot show an
// index to be safe, it is tried with each loop around it at its first and at its last iteration.
#include <fmt/core.h>

#include <tenon/analysis/simplify.hpp>

#include "loops/check/checks.hpp"

namespace tenon::loops {
namespace {

using analysis::Bounds;
using analysis::Purity;

// A loop, a `let`, or a condition on the way to an access.
struct Waypoint {
  Node node;
  bool holds = true;
};

class CornerSearch {
 public:
  CornerSearch(Func function, std::span<const Waypoint> path, Node access, size_t axis, Node index)
      : path_(path),
        access_(access),
        axis_(axis),
        index_(index),
        extent_(shape_of(access[0])[axis]),
        bounds_(function),
        at_large_sizes_(function) {
    constexpr int64_t kLarge = 1 << 10;
    for (const Node symbol : symbols_of(function.params().operands())) {
      at_large_sizes_.bind_counter(symbol, integer(kLarge), integer(2 * kLarge));
    }
    // Only these loops are worth trying at both ends.
    const auto note = [&](Node part) { visit(part, [&](Node each) { matters_.insert(each); }); };
    note(index);
    for (auto step = path.rbegin(); step != path.rend(); ++step) {
      const Node node = step->node;
      if (!node.is<For, LaunchThread, Let>()) note(node);
      if (node.is<For, LaunchThread, Let>() && matters_.contains(node[0])) note(node[1]);
      if (node.is<For>() && matters_.contains(node[0])) note(node[2]);
    }
  }

  void search(size_t depth = 0) {
    for (; depth < path_.size(); ++depth) {
      const auto [node, holds] = path_[depth];
      if (node.is<For, LaunchThread>()) return try_ends(node, depth);
      if (node.is<Let>()) {
        if (matters_.contains(node[0]) && is_pure(node[1])) values_[node[0]] = value_of(node[1]);
      } else if (!is_pure(node) || value_of(node).constant() != (holds ? 1 : 0)) {
        return;
      }
    }
    judge(value_of(index_));
  }

 private:
  bool is_pure(Node node) { return bounds_.purity(node) == Purity::kPure; }
  Node value_of(Node node) { return analysis::simplify(substitute(node, values_), bounds_); }

  void try_ends(Node loop, size_t depth) {
    const Node counter = loop[0];
    const Node start = loop.is<For>() ? loop[1] : integer(0, counter.dtype());
    const Node stop = loop.is<For>() ? loop[2] : loop[1];
    if (--tries_left_ < 0 || !is_pure(start) || !is_pure(stop)) return;
    const Node first = value_of(start);
    const Node end = value_of(stop);
    if (at_large_sizes_.difference(end, first).lo <= 0) return;
    values_[counter] = first;
    search(depth + 1);
    if (!matters_.contains(counter)) return;
    values_[counter] = end - 1;
    search(depth + 1);
  }

  void judge(Node index) {
    const Node extent = value_of(extent_);
    const analysis::Affine excess =
        at_large_sizes_.exact(index).plus(at_large_sizes_.exact(extent), -1);
    const bool is_before = index.is<Int>() && analysis::value_of(index) < 0;
    if (!is_before && (!excess.terms.empty() || excess.constant < 0)) return;
    const std::string where = fmt::format("on axis {} of '{}'", axis_, access_[0].text());
    throw Error(
        access_.location(),
        is_before ? fmt::format("out of bounds: the index {} {}", index.integer(), where)
        : index.is<Int>()
            ? fmt::format("out of bounds: the index {} {}, whose extent is {}", index.integer(),
                          where, extent.integer())
            : fmt::format("out of bounds: the index {} goes past the end, whatever the size",
                          where));
  }

  std::span<const Waypoint> path_;
  Node access_;
  size_t axis_;
  Node index_;
  Node extent_;
  Bounds bounds_;
  Bounds at_large_sizes_;  // a loop over a symbolic extent is taken to run
  std::unordered_set<Node> matters_;
  Substitution values_;
  int tries_left_ = 256;
};

class IndexChecker {
 public:
  explicit IndexChecker(Func function) : function_(function), bounds_(function) {}

  void statements(Node body) {
    const Bounds::Scope scope(bounds_);
    const size_t depth = path_.size();
    for (const Node node : body) {
      // What follows a `return` may not be reached, and in a loop nor may the later iterations.
      if (!node.is<Return>() &&
          contains_statement(node, [](Node each) { return each.is<Return>(); }))
        break;
      statement(node);
      if (node.is<Return>()) break;
    }
    path_.resize(depth);
  }

 private:
  void statement(Node node) {
    const At at(node.location());
    if (node.is<If>()) return branch(node);
    if (node.is<Attr>()) return statements(Attr(node).body());
    if (node.is<For, LaunchThread>()) {
      const Bounds::Scope scope(bounds_);
      bounds_.enter(node);
      path_.push_back({node});
      statements(node[node.size() - 1]);
      return path_.pop_back();
    }
    if (node.is<Store, Let, Evaluate>()) expression(node);
    if (node.is<Let>()) {
      bounds_.enter(node);
      path_.push_back({node});
    }
  }

  // Also for a select, whose other side is often out of bounds, and is meant to be thrown away.
  void branch(Node node) {
    expression(node[0]);
    for (const bool holds : {true, false}) guarded(node[0], holds, node[holds ? 1 : 2]);
  }

  void guarded(Node condition, bool holds, Node part) {
    if (condition.dtype().lanes != 1) return;
    const Bounds::Scope scope(bounds_);
    bounds_.assume(condition, holds);
    path_.push_back({condition, holds});
    part.is<Seq>() ? statements(part) : expression(part);
    path_.pop_back();
  }

  void expression(Node node) {
    if (node.is<Buffer>() || node.kind() >= TENON_CORE_KIND_COUNT) return;
    if (node.is<IfThenElse, Select>()) return branch(node);
    if (node.is<And, Or>()) {
      expression(node[0]);
      return guarded(node[0], node.is<And>(), node[1]);
    }
    for (const Node part : node) expression(part);
    if (!node.is<Load, Store>()) return;
    const Nodes indices = node.operands(node.is<Load>() ? 1 : 2);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Ramp lanes(indices[axis]);
      check(node, axis, lanes ? lanes.base() : indices[axis]);
      if (lanes) check(node, axis, lanes.base() + lanes.stride() * (lanes.dtype().lanes - 1));
    }
  }

  void check(Node access, size_t axis, Node index) {
    const Node extent = shape_of(access[0])[axis];
    if (index.dtype().lanes != 1 || bounds_.purity(index) != Purity::kPure ||
        bounds_.purity(extent) != Purity::kPure ||
        (bounds_.range(index).lo >= 0 && bounds_.difference(index, extent).hi < 0)) {
      return;
    }
    // A long function gets work in proportion to its size.
    constexpr size_t kLongestPath = 256;
    if (path_.size() <= kLongestPath) CornerSearch(function_, path_, access, axis, index).search();
  }

  Func function_;
  Bounds bounds_;
  std::vector<Waypoint> path_;
};

}  // namespace

void check_indices(Func function) { IndexChecker(function).statements(function.body()); }

}  // namespace tenon::loops
