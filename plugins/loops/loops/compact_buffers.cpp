// A schedule's shared and local buffers keep the shape of the whole tensor, though a block or a
// thread uses one tile at a time. This shrinks a large one to that tile. It drops from the indices
// what is the same for all who see the buffer, and the counter of each loop whose iterations use
// different tiles. It runs after lower-blocks and before flatten; barriers are placed later.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <unordered_set>

#include <tenon/draft/access_parts.hpp>
#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

using analysis::Affine;
using analysis::Interval;
using analysis::Term;
using analysis::Wide;

constexpr int64_t kLargeShared = 16 << 10;
constexpr int64_t kLargeLocal = 512;
constexpr Wide kLongestTile = 1 << 20;

// An index is `rest` plus the terms that have been dropped.
struct Index {
  Affine rest;
  std::vector<Interval> ranges;  // of each term of `rest`, where the access stands

  [[nodiscard]] Interval range() const {
    Interval sum{rest.constant, rest.constant};
    for (const Interval each : ranges) sum = sum + each;
    return sum;
  }

  [[nodiscard]] size_t position_of(const Term& term) const {
    const auto is_it = [&](const Term& each) {
      return each.rank == term.rank && each.factor == term.factor;
    };
    return std::find_if(rest.terms.begin(), rest.terms.end(), is_it) - rest.terms.begin();
  }
};

// The indices of all accesses along one axis.
struct Dimension {
  std::vector<Index> indices;
  Affine dropped;

  [[nodiscard]] Interval range() const {
    Interval hull = indices[0].range();
    for (const Index& index : indices)
      hull = {std::min(hull.lo, index.range().lo), std::max(hull.hi, index.range().hi)};
    return hull;
  }

  // False, with nothing changed, unless every index has the term.
  bool drop(const Term& term) {
    const auto lacks = [&](const Index& index) {
      return index.position_of(term) == index.ranges.size();
    };
    if (std::any_of(indices.begin(), indices.end(), lacks)) return false;
    for (Index& index : indices) {
      const auto at = static_cast<ptrdiff_t>(index.position_of(term));
      index.rest.terms.erase(index.rest.terms.begin() + at);
      index.ranges.erase(index.ranges.begin() + at);
    }
    dropped.add({{term}, 0});
    return true;
  }
};

// One allocation, and what its scope does with it.
class Tile {
 public:
  Tile(Allocate allocation, const std::unordered_set<Node>& varying)
      : allocation_(allocation), varying_(varying) {}

  void survey(Node node, analysis::Bounds& bounds) {
    if (node == allocation_.data() || (view_ && node == view_)) is_plain_ = false;
    if (node == allocation_ || !is_plain_) return;
    if (node.is<DeclBuffer>() && data_of(node) == allocation_.data()) {
      is_plain_ = !view_ && !Buffer(node[0]).strides() && !Buffer(node[0]).elem_offset() &&
                  node[0].dtype() == allocation_.data().type()[0].dtype();
      view_ = Buffer(node[0]);
      return;
    }
    const bool is_access = node.is<Load, Store>() && node[0] == view_;
    if (is_access) add_access(node, bounds);
    for (const Node part : node.operands(is_access ? 1 : 0)) {
      if (!part.is<Seq>()) {
        survey(part, bounds);
        continue;
      }
      const analysis::Bounds::Scope scope(bounds);
      bounds.enter(node);
      const bool may_repeat =
          !node.is<If>() && !(node.is<For>() && bounds.range(node[0]).is_point());
      if (may_repeat) around_.push_back(node);
      if (node[0].is<Var>()) varying_.insert(node[0]);
      survey(part, bounds);
      if (may_repeat) around_.pop_back();
    }
    if (!node.is<Let>()) return;
    bounds.enter(node);
    varying_.insert(node[0]);
  }

  // The scope's statements, with the buffer shrunk if it can be.
  Node shrink(Node scope, analysis::Bounds& bounds) {
    if (!is_plain_ || dimensions_.empty()) return scope;
    for (Dimension& dimension : dimensions_) {
      for (const Term& term : std::vector(dimension.indices[0].rest.terms)) {
        const bool varies = bounds.purity(term.atom) != analysis::Purity::kPure ||
                            contains(term.atom, [&](Node part) { return varying_.contains(part); });
        if (!varies) dimension.drop(term);
      }
    }
    // Within a loop that comes back to a tile, no tile may make room for another.
    for (auto loop = common_.begin(); loop != common_.end() && drop_counter(For(*loop));) ++loop;
    Nodes shape = view_.shape().operands();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dimension& dimension = dimensions_[axis];
      const Interval range = dimension.range();
      if (dimension.dropped.is_zero()) continue;
      if (range.hi - range.lo >=
          std::min<Wide>(kLongestTile, shape[axis].constant().value_or(INT64_MAX)))
        return scope;
      dimension.dropped.constant = range.lo;
      shape[axis] = integer(static_cast<int64_t>(range.hi - range.lo + 1), shape[axis].dtype());
    }
    if (shape == view_.shape().operands()) return scope;
    remark(allocation_.location(),
           fmt::format("'{}' is shrunk to the tile that is in use", view_.text()));
    return with_shape(scope, list(shape));
  }

 private:
  void add_access(Node access, analysis::Bounds& bounds) {
    const Nodes indices = access.operands(access.is<Store>() ? 2 : 1);
    if (dimensions_.empty()) common_ = around_;
    common_.erase(
        std::mismatch(common_.begin(), common_.end(), around_.begin(), around_.end()).first,
        common_.end());
    dimensions_.resize(indices.size());
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      is_plain_ = is_plain_ && analysis::is_index_type(indices[axis].dtype());
      if (!is_plain_) return;
      Index& index = dimensions_[axis].indices.emplace_back();
      index.rest = bounds.through_lets(bounds.affine(indices[axis]));
      for (const Term& term : index.rest.terms)
        index.ranges.push_back(bounds.range(Affine{{term}, 0}));
    }
  }

  bool drop_counter(For loop) {
    if (!loop || (loop.mode().text() != "serial" && loop.mode().text() != "unroll")) return false;
    for (Dimension& dimension : dimensions_) {
      for (const Term& term : dimension.indices[0].rest.terms) {
        Dimension without = dimension;
        if (term.atom != loop.var() || !without.drop(term)) continue;
        if (without.range().hi - without.range().lo >= analysis::magnitude(term.factor)) continue;
        dimension = without;
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] Node with_shape(Node scope, Node shape) const {
    const Node tile = view_.with_operand(Buffer::Slot::shape, shape);
    return rewrite(scope, [&](Node original, Node node) {
      if (original == allocation_) return node.with_operand(Allocate::Slot::extents, shape);
      if (original == view_) return tile;
      if (!node.is<Load, Store>() || node[0] != tile) return node;
      Nodes operands = node.operands();
      for (size_t axis = 0; axis < dimensions_.size(); ++axis) {
        Node& index = operands[operands.size() - dimensions_.size() + axis];
        index = index - analysis::to_expression(dimensions_[axis].dropped, index.dtype());
      }
      return node.with_operands(operands);
    });
  }

  Allocate allocation_;
  std::unordered_set<Node> varying_;  // between two accesses to one copy of the buffer
  Buffer view_;
  bool is_plain_ = true;  // only loads and stores through one compact view use it
  std::vector<Dimension> dimensions_;
  Nodes around_;
  Nodes common_;  // the statements that hold all accesses, outermost first
};

class Compactor {
 public:
  explicit Compactor(Func function) : bounds_(function) {}

  Node within(Node node) {
    const std::string_view thread = node.attr("thread").text();
    const auto differs = [&](Node part) { return by_thread_.contains(part); };
    if (thread.starts_with("threadIdx") || (node.is<For>() && thread.empty()) ||
        (node.is<Let>() && contains(node[1], differs)) ||
        (node.is<Let>() && bounds_.purity(node[1]) != analysis::Purity::kPure)) {
      by_thread_.insert(node[0]);
    }
    Nodes operands =
        map_statements(node, bounds_, [&](Node each) { return within(each); }).operands();
    for (Node& body : operands) {
      for (size_t at = 0; body.is<Seq>() && at < body.size(); ++at) {
        if (!is_large(Allocate(body[at]))) continue;
        const analysis::Bounds::Scope scope(bounds_);
        bounds_.enter(node);
        Tile tile(Allocate(body[at]), analysis::scope_of(Allocate(body[at]).data()) == "local"
                                          ? std::unordered_set<Node>()
                                          : by_thread_);
        tile.survey(body, bounds_);
        body = tile.shrink(body, bounds_);
      }
    }
    return node.with_operands(operands);
  }

  static bool is_large(Allocate allocation) {
    if (!allocation) return false;
    const std::string_view scope = analysis::scope_of(allocation.data());
    const int64_t bytes = analysis::constant_bytes(allocation).value_or(INT64_MAX);
    return scope == "local" ? bytes > kLargeLocal
                            : scope.starts_with("shared") && bytes > kLargeShared;
  }

 private:
  analysis::Bounds bounds_;
  std::unordered_set<Node> by_thread_;  // variables that may differ between the threads of a block
};

}  // namespace

Node compact_buffers(Node module) {
  return map_funcs(module, [](Func function) -> Node {
    const bool has_any =
        contains_statement(function, [](Node node) { return Compactor::is_large(Allocate(node)); });
    return has_any ? Compactor(function).within(function) : function;
  });
}

}  // namespace tenon::loops
