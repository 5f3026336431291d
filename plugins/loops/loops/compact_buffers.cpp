// A schedule's shared, local and wmma buffers keep the shape of the whole tensor, though a block or
// a thread uses one tile at a time. This shrinks each to that tile, and pads it as its annotation
// asks. It drops from the indices what is the same for all who see the buffer, and the counter of
// each loop whose iterations use different tiles. A window follows its buffer only while it is a
// `match_buffer`, so this goes before lower-blocks. Barriers are placed later.
#include <fmt/core.h>

#include <set>
#include <tenon/analysis/pools.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/schedule_hints.hpp>
#include "loops/buffer_uses.hpp"

namespace tenon::loops {
namespace {

using analysis::Affine;
using analysis::Interval;
using analysis::Term;
using analysis::Wide;

constexpr int64_t kLargeShared = 16 << 10;
constexpr int64_t kLargeLocal = 512;
constexpr Wide kLongestTile = 1 << 20;
constexpr Wide kMostTried = 1024;      // iterations of a fused loop
constexpr int64_t kRowAlignment = 16;  // in bytes, of a matrix that an instruction moves

// The uses along one axis, without the terms that have been dropped from all of them.
struct Dimension {
  AxisUses uses;
  Affine dropped;

  [[nodiscard]] size_t count_with(const Term& term) const {
    return std::count_if(uses.reaches.begin(), uses.reaches.end(), [&](const Reach& reach) {
      return std::any_of(reach.first.terms.begin(), reach.first.terms.end(), [&](const Term& each) {
        return each.rank == term.rank && each.factor == term.factor;
      });
    });
  }

  [[nodiscard]] std::vector<Term> common_terms() const {
    if (!uses.is_known || uses.reaches.empty()) return {};
    std::vector<Term> terms = uses.reaches[0].first.terms;
    std::erase_if(terms, [&](const Term& term) { return count_with(term) < uses.reaches.size(); });
    return terms;
  }

  void drop(const Term& term) {
    for (Reach& reach : uses.reaches) reach.first.add({{term}, 0}, -1);
    dropped.add({{term}, 0});
  }

  [[nodiscard]] Interval range(IndexForms& forms) const {
    std::optional<Interval> hull;
    for (const Reach& reach : uses.reaches) {
      const Interval each = forms.range(reach.first, reach.guards) + Interval{0, reach.more};
      hull = hull ? Interval{std::min(hull->lo, each.lo), std::max(hull->hi, each.hi)} : each;
    }
    return hull.value_or(Interval());
  }
};

// The new layout of one allocation.
class Tile {
 public:
  Tile(Allocate allocation, BufferUses uses, IndexForms& forms)
      : allocation_(allocation),
        uses_(std::move(uses)),
        forms_(forms),
        shape_(uses_.view.shape().operands()) {
    for (AxisUses& axis : uses_.axes) dimensions_.push_back({std::move(axis), {}});
  }

  // `differing` holds the variables from outside the scope that differ among the buffer's users.
  void shrink(const NodeSet& differing) {
    for (Dimension& dimension : dimensions_) {
      for (const Term& term : dimension.common_terms()) {
        if (forms_.is_pure(term.atom) && !mentions(term.atom, differing) &&
            !mentions(term.atom, uses_.bound_within)) {
          dimension.drop(term);
        }
      }
    }
    // Within a loop that comes back to a tile, no tile may make room for another.
    for (const Node loop : uses_.around_all) {
      if (!drop_counter(For(loop))) {
        if (refills(For(loop))) continue;
        break;
      }
      if (home_ || hints::asks_for_stages(For(loop))) home_ = loop[0];
    }
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (!shrink_axis(axis)) dimensions_[axis].dropped = {};
    }
    if (shape_ != uses_.view.shape().operands())
      remark(allocation_.location(), about("is shrunk to the tile that is in use"));
  }

  void pad() {
    const Node paddings = hints::paddings_of(allocation_);
    if (!paddings) return;
    std::vector<int64_t> strides(shape_.size());
    Wide span = 1;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      for (const Node each : paddings) {
        const std::optional<hints::Padding> padding = hints::padding_in(each);
        if (!padding || padding->axis != static_cast<int64_t>(axis)) continue;
        span += (padding->offset + padding->factor - span % padding->factor) % padding->factor;
        if (axis + 1 == shape_.size() || axis >= uses_.first_fixed_stride ||
            (uses_.is_handed_on && span * uses_.view.dtype().bytes() % kRowAlignment != 0)) {
          return remark(allocation_.location(), about("is not padded: its code needs its stride"));
        }
      }
      strides[axis] = static_cast<int64_t>(span);
      span *= shape_[axis].constant().value_or(INT32_MAX);
      if (span >= INT32_MAX)
        return remark(allocation_.location(), about("is not padded: its size is not a constant"));
    }
    strides_ = integer_list(strides);
    padded_extents_ = integer_list({static_cast<int64_t>(span)});
  }

  // The scope's statements, with the buffer in that layout.
  Node applied_to(Node scope) {
    const Buffer view = uses_.view;
    if (shape_ == view.shape().operands() && !strides_ && !home_) return scope;
    const Node tile = view.with_operands({view.data(), list(shape_), strides_, {}});
    const Node storage =
        hints::without(allocation_.with_operand(Allocate::Slot::extents,
                                                strides_ ? padded_extents_ : list(shape_)),
                       hints::kPaddings);
    return rewrite(scope, [&](Node original, Node node) {
      if (original == allocation_) return home_ ? seq() : storage;
      if (original == view) return tile;
      if (home_ && node.is<For>() && node[0] == home_)
        return node.with_operand(For::Slot::body, seq({storage, decl_buffer(tile), node[3]}));
      if (!node.is<Load, Store, Region, DeclBuffer>() || node[0] != tile) return node;
      if (node.is<DeclBuffer>()) return home_ ? seq() : node;
      if (node.is<Region>())
        return node.with_operands({tile, list(moved(node[1].operands(), 0)), moved_stops(node)});
      return node.with_operands(moved(node.operands(), node.size() - shape_.size()));
    });
  }

 private:
  [[nodiscard]] std::string about(std::string_view what) const {
    return fmt::format("'{}' {}", uses_.view.text(), what);
  }

  // Reusing a shared tile takes a barrier, which all threads must reach.
  bool drop_counter(For loop) {
    if (!loop || (loop.mode().text() != "serial" && loop.mode().text() != "unroll")) return false;
    if (analysis::scope_of(allocation_.data()).starts_with("shared") &&
        forms_.follows_thread(loop.var())) {
      return false;
    }
    std::vector<Dimension> without = dimensions_;
    Nodes digits;
    for (Dimension& dimension : without) drop_digits(dimension, loop.var(), digits);
    if (!tell_apart(digits, loop.var())) return false;
    dimensions_ = std::move(without);
    return true;
  }

  // Drops each term that follows from the counter alone, and moves further than the rest reaches.
  void drop_digits(Dimension& dimension, Node counter, Nodes& digits) {
    std::vector<Term> terms = dimension.common_terms();
    std::stable_sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
      return analysis::magnitude(a.factor) > analysis::magnitude(b.factor);
    });
    for (const Term& term : terms) {
      if (contains(term.atom, [&](Node part) { return part.is<Var>() && part != counter; }) ||
          !forms_.is_pure(term.atom)) {
        continue;
      }
      Dimension without = dimension;
      without.drop(term);
      const Interval rest = without.range(forms_);
      if (rest.hi - rest.lo >= analysis::magnitude(term.factor)) continue;
      dimension = without;
      digits.push_back(term.atom);
    }
  }

  // Whether no two iterations agree in all of these, as with `k // 4` and `k % 4`.
  bool tell_apart(const Nodes& digits, Node counter) {
    if (std::count(digits.begin(), digits.end(), counter) != 0) return true;
    const Interval range = forms_.range(forms_.of(counter), {});
    if (digits.empty() || range.hi - range.lo >= kMostTried) return false;
    std::set<std::vector<Wide>> seen;
    for (Wide at = range.lo; at <= range.hi; ++at) {
      const Substitution iteration{{counter, integer(static_cast<int64_t>(at), counter.dtype())}};
      std::vector<Wide> values;
      for (const Node digit : digits) {
        const Affine value = forms_.of(substitute(digit, iteration));
        if (!value.terms.empty()) return false;
        values.push_back(value.constant);
      }
      if (!seen.insert(values).second) return false;
    }
    return true;
  }

  // Virtual threads that all write the same elements need nothing that one of them leaves behind.
  bool refills(For loop) {
    if (!loop.annotations().attr(hints::kVirtualThreads)) return false;
    NodeSet varying{loop.var()};
    const auto varies = [&](Node value) {
      return mentions(value, varying) || !forms_.is_pure(value);
    };
    visit(loop.body(), [&](Node node) {
      if (node.is<Let, For>() && (varies(node[1]) || (node.is<For>() && varies(node[2]))))
        varying.insert(node[0]);
    });
    return std::none_of(uses_.decide_writes.begin(), uses_.decide_writes.end(), varies);
  }

  bool shrink_axis(size_t axis) {
    Affine& dropped = dimensions_[axis].dropped;
    const Wide granule = dimensions_[axis].uses.granule;
    const auto is_aligned = [&](const Term& term) { return term.factor % granule == 0; };
    if (dropped.is_zero() || axis > uses_.first_fixed_stride ||
        !std::all_of(dropped.terms.begin(), dropped.terms.end(), is_aligned)) {
      return false;
    }
    const Interval range = dimensions_[axis].range(forms_);
    dropped.constant = analysis::floor_div(range.lo, granule) * granule;
    const Wide extent = (analysis::floor_div(range.hi, granule) + 1) * granule - dropped.constant;
    if (extent > kLongestTile || extent >= shape_[axis].constant().value_or(INT64_MAX))
      return false;
    shape_[axis] = integer(static_cast<int64_t>(extent), shape_[axis].dtype());
    return true;
  }

  Node moved(Node index, const Affine& by) {
    if (by.is_zero()) return index;
    if (index.is<Ramp>()) return index.with_operand(Ramp::Slot::base, moved(index[0], by));
    return analysis::to_expression(forms_.of(index).plus(by, -1), index.dtype());
  }

  // The indices start at `first`.
  Nodes moved(Nodes operands, size_t first) {
    for (size_t axis = 0; axis < dimensions_.size(); ++axis)
      operands[first + axis] = moved(operands[first + axis], dimensions_[axis].dropped);
    return operands;
  }

  Node moved_stops(Node region) { return list(moved(Region(region).stops().operands(), 0)); }

  Allocate allocation_;
  BufferUses uses_;
  IndexForms& forms_;
  std::vector<Dimension> dimensions_;
  Nodes shape_;
  Node strides_;  // none unless it is padded
  Node padded_extents_;
  Node home_;  // the counter of a loop that it moves into, so that it can get stages there
};

bool is_large(Allocate allocation) {
  const std::string_view scope = analysis::scope_of(allocation.data());
  const int64_t bytes = analysis::constant_bytes(allocation).value_or(INT64_MAX);
  return scope == "local" ? bytes > kLargeLocal
                          : scope.starts_with("shared") && bytes > kLargeShared;
}

class Compactor {
 public:
  explicit Compactor(Func function) : forms_(function), windows_(function) {}

  // Where the threads of a block are split, they may be in different iterations of any loop.
  Node within(Node node, bool is_in_kernel, bool is_split) {
    const std::string_view thread = node.attr("thread").text();
    const bool differs =
        node.is<Let, For, If, While>() && std::any_of(node.begin(), node.end(), [&](Node part) {
          return !part.is<Seq>() && (mentions(part, differing_) || !forms_.is_pure(part));
        });
    is_split = is_split || (differs && !node.is<Let>());
    if (thread.starts_with("threadIdx") || (node.is<For>() ? is_split : node.is<Let>() && differs))
      differing_.insert(node[0]);
    is_in_kernel = is_in_kernel || !thread.empty();
    return map_operands(node, [&](Node body) {
      if (!body.is<Seq>()) return body;
      body = map_operands(body, [&](Node each) { return within(each, is_in_kernel, is_split); });
      for (const Node statement : body.operands()) {
        if (statement.is<Allocate>() && may_gain(Allocate(statement), body, is_in_kernel))
          body = compacted(statement[0], body);
      }
      return body;
    });
  }

 private:
  // A thread's array stays in registers only if no index follows the thread. A small shared buffer
  // is not worth the barriers that reusing it takes, unless its schedule has plans for it.
  static bool may_gain(Allocate allocation, Node scope, bool is_in_kernel) {
    const std::string_view memory = analysis::scope_of(allocation.data());
    if (is_large(allocation)) return true;
    if (!is_in_kernel) return false;
    if (!memory.starts_with("shared")) return memory == "local" || is_fragment(memory);
    return hints::paddings_of(allocation) || contains_statement(scope, [&](Node node) {
             return hints::asks_for_stages(For(node)) && mentions(node, allocation.data());
           });
  }

  Node compacted(Node data, Node scope) {
    const Allocate allocation(*std::find_if(scope.begin(), scope.end(), [&](Node each) {
      return each.is<Allocate>() && each[0] == data;
    }));
    BufferUses uses = uses_of(allocation, scope, forms_, windows_);
    if (!uses.obstacle.empty() && (is_large(allocation) || hints::paddings_of(allocation))) {
      remark(allocation.location(),
             fmt::format("'{}' keeps its layout: {}", label_of(data), uses.obstacle));
    }
    if (!uses.obstacle.empty() || !uses.view) return scope;
    Tile tile(allocation, std::move(uses), forms_);
    const NodeSet none;
    tile.shrink(analysis::scope_of(data).starts_with("shared") ? differing_ : none);
    tile.pad();
    return tile.applied_to(scope);
  }

  IndexForms forms_;
  WindowUses windows_;
  NodeSet differing_;  // variables that may differ between the threads of a block
};

}  // namespace

Node compact_buffers(Node module) {
  return map_funcs(module, [](Func function) -> Node {
    const bool has_work = contains(function, [](Node node) {
      return node.is<Allocate>() ? is_large(Allocate(node))
                                 : node.is<For, LaunchThread>() && node.attr("thread");
    });
    if (!has_work) return function;
    const Func open = with_blocks_opened(function);
    return without_blocks(Func(Compactor(open).within(open, false, false)));
  });
}

}  // namespace tenon::loops
