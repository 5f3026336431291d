// Derives from a loop nest's accesses which loops may be split, and what a device then touches.
#include <fmt/core.h>
#include <tenon/draft/collectives.h>

#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/module.hpp>

#include "device_mesh/plan/stages.hpp"

namespace tenon::device_mesh {
namespace {

using analysis::Wide;

// Beyond any extent, and small enough to be summed.
constexpr int64_t kFar = int64_t{1} << 56;

Index anywhere(size_t loops) { return {std::vector<int64_t>(loops), {-kFar, kFar}}; }

Range hull(Range a, Range b) { return {std::min(a.start, b.start), std::max(a.stop, b.stop)}; }

class AccessReader {
 public:
  AccessReader(const Stage& stage, const Nodes& buffers)
      : loops_(stage.loops), buffers_(buffers), bounds_(bounds_of(stage.loops)) {
    read(stage.body);
  }

  std::vector<Operand> accesses;
  Node call;  // whose effects are not known

 private:
  void read(Node node) {
    if (node.is<Call, CallExtern, StorageSync, LaunchThread>()) call = node;
    if (node.is<For, Let>()) bounds_.enter(node);
    if (node.is<Load, Store>() && std::count(buffers_.begin(), buffers_.end(), node[0]) != 0) {
      Operand access{node[0], node.is<Store>(), {node}, {}};
      for (const Node index : indices_of(node)) {
        const Node extent = shape_of(node[0])[access.indices.size()];
        access.indices.push_back(extent.is<Int>() ? index_of(index, extent.integer())
                                                  : index_of_symbolic(index, extent));
      }
      accesses.push_back(std::move(access));
    }
    for (const Node operand : node) read(operand);
  }

  // Removes min(..., extent - 1) and max(..., 0).
  static Node unclamped(Node index, int64_t extent) {
    if (!index.is<Min, Max>()) return index;
    const int64_t edge = index.is<Min>() ? extent - 1 : 0;
    if (index[1].constant() == edge) return unclamped(index[0], extent);
    return index[0].constant() == edge ? unclamped(index[1], extent) : index;
  }

  // Chunks of a loop and of a dimension line up for all extents only if the two are one.
  Index index_of_symbolic(Node written, Node extent) {
    Node counter = analysis::simplify(written, bounds_);
    if (counter.is<Cast>() && counter.dtype() == kInt64) counter = counter[0];
    const auto loop = std::ranges::find(loops_, counter, &Loop::counter);
    if (loop == loops_.end() || !loop->formula || !are_always_equal(loop->formula, extent))
      return anywhere(loops_.size());
    Index index{std::vector<int64_t>(loops_.size()), {0, 1}};
    index.scales[loop - loops_.begin()] = 1;
    return index;
  }

  Index index_of(Node written, int64_t extent) {
    const Node inner = unclamped(written, extent);
    if (!analysis::is_index_type(inner.dtype())) return anywhere(loops_.size());
    Index index{std::vector<int64_t>(loops_.size()), {}, 1, inner != written};
    analysis::Affine form = bounds_.through_lets(bounds_.exact(analysis::simplify(inner, bounds_)));
    if (form.terms.size() == 1 && form.terms[0].factor == 1) {
      const Node quotient = form.terms[0].atom;
      const bool rounds_down =
          quotient.is<FloorDiv>() || (quotient.is<Div>() && bounds_.range(quotient[0]).lo >= 0);
      if (rounds_down && quotient[1].constant() > 0) {
        index.divisor = quotient[1].integer();
        const Wide shift = form.constant * index.divisor;
        form = bounds_.through_lets(bounds_.exact(quotient[0]));
        form.constant += shift;
      }
    }
    analysis::Affine rest{{}, form.constant};
    for (const analysis::Term& term : form.terms) {
      const auto loop = std::find_if(loops_.begin(), loops_.end(),
                                     [&](const Loop& each) { return each.counter == term.atom; });
      const analysis::Interval reach = bounds_.range(analysis::Affine{{term}, 0});
      if (loop == loops_.end() || loop->formula || !reach.within({-kFar, kFar})) {
        rest.terms.push_back(term);
      } else {
        index.scales[loop - loops_.begin()] = static_cast<int64_t>(term.factor);
      }
    }
    const analysis::Interval reach = bounds_.range(rest);
    if (!reach.within({-kFar, kFar})) return anywhere(loops_.size());
    index.offset = {static_cast<int64_t>(reach.lo), static_cast<int64_t>(reach.hi) + 1};
    return index;
  }

  const std::vector<Loop>& loops_;
  const Nodes& buffers_;
  analysis::Bounds bounds_;
};

bool move_alike(const Operand& a, const Operand& b) {
  return std::equal(a.indices.begin(), a.indices.end(), b.indices.begin(),
                    [](const Index& x, const Index& y) {
                      return x.scales == y.scales && x.divisor == y.divisor;
                    });
}

void merge(Operand& into, Operand access, const std::vector<Loop>& loops) {
  into.accesses.push_back(access.accesses[0]);
  for (size_t dim = 0; dim < into.indices.size(); ++dim) {
    Index& index = into.indices[dim];
    Index& other = access.indices[dim];
    for (size_t loop = 0; loop < loops.size(); ++loop) {
      if (index.scales[loop] == other.scales[loop]) continue;
      index.absorb(loop, loops[loop].range);
      other.absorb(loop, loops[loop].range);
    }
    index.offset = hull(index.offset, other.offset);
    index.clamps = index.clamps || other.clamps;
    if (index.divisor != other.divisor) index = anywhere(loops.size());
  }
}

std::vector<Operand> operands_from(const std::vector<Operand>& accesses,
                                   const std::vector<Loop>& loops) {
  std::vector<Operand> operands;
  for (Operand access : accesses) {
    access.is_written = std::any_of(accesses.begin(), accesses.end(), [&](const Operand& other) {
      return other.is_written && other.buffer == access.buffer;
    });
    const auto known = std::find_if(operands.begin(), operands.end(), [&](const Operand& other) {
      return other.buffer == access.buffer && (access.is_written || move_alike(other, access));
    });
    if (known == operands.end()) {
      operands.push_back(std::move(access));
    } else {
      merge(*known, std::move(access), loops);
    }
  }
  return operands;
}

// The counter's values whose slabs cover the dimension, if no two iterations share a slab.
std::optional<Range> slab_domain(Index index, int64_t extent, size_t loop,
                                 const std::vector<Loop>& loops) {
  for (size_t other = 0; other < loops.size(); ++other) {
    if (other != loop) index.absorb(other, loops[other].range);
  }
  const int64_t width = std::abs(index.scales[loop]);
  if (index.offset.size() > width || index.divisor != 1 || index.clamps) return std::nullopt;
  const auto slab_of = [&](int64_t element) {
    const auto slab =
        static_cast<int64_t>(analysis::floor_div(element - index.offset.start, width));
    return index.scales[loop] > 0 ? slab : -slab;
  };
  return hull({slab_of(0), slab_of(0) + 1}, {slab_of(extent - 1), slab_of(extent - 1) + 1});
}

// Why devices cannot each reduce a part of this loop's iterations; empty if they can.
std::string_view obstacle_to_reducing(const Stage& stage, size_t loop) {
  if (!stage.reduction) return "and not just to sum, multiply, or take a minimum or maximum";
  if (stage.reduction->operation == TENON_REDUCE_PROD &&
      stage.reduction->update.target.dtype().is_float())
    return "and a part of a product of floats may overflow where the whole does not";
  // Devices can keep the order of the terms only by taking turns, each with one stretch of them.
  for (size_t outer = 0; stage.reduction->forgets_at_nan && outer < loop; ++outer) {
    const Split& split = stage.splits[outer];
    if (stage.loops[outer].may_repeat() && (split.reduces || !split.is_allowed)) {
      return "as may those of a loop around it, in an order that matters if there is a NaN; with "
             "the running minimum or maximum as the last argument, it would not";
    }
  }
  return "";
}

Split split_of(Stage& stage, size_t loop) {
  Split split{true, false, stage.loops[loop].range, {}};
  for (const Operand& operand : stage.operands) {
    size_t& dim = split.dims.emplace_back(0);
    if (!operand.is_written) continue;
    std::optional<Range> domain;
    for (; dim < operand.indices.size(); ++dim) {
      const int64_t extent =
          shape_of(operand.buffer)[dim].constant().value_or(stage.loops[loop].range.stop);
      domain = slab_domain(operand.indices[dim], extent, loop, stage.loops);
      if (domain) break;
    }
    if (domain) {
      split.domain = hull(split.domain, *domain);
      continue;
    }
    const std::string_view obstacle = obstacle_to_reducing(stage, loop);
    if (obstacle.empty()) return {true, true, stage.loops[loop].range, {}};
    if (stage.loops[loop].may_repeat()) {
      stage.obstacles.push_back(fmt::format(
          "loop '{}' is replicated: two of its iterations may touch one element of '{}', {}",
          stage.loops[loop].counter.text(), operand.buffer.text(), obstacle));
    }
    return {};
  }
  return split;
}

bool reads_any(Node tree, const Nodes& buffers) {
  return std::any_of(buffers.begin(), buffers.end(),
                     [&](Node each) { return mentions(tree, each); });
}

// Whether f(x + y) = f(x) + f(y), where x and y are contents of these buffers. Integers wrap, so
// that holds of their sums and products. Floats may only be moved: shares that cancel can be far
// larger than their sum, so arithmetic on them may overflow where it would not on the sum.
bool is_linear(Node value, const Nodes& buffers) {
  const auto scales = [&](Node part, Node factor) {
    return is_linear(part, buffers) && !reads_any(factor, buffers);
  };
  if (value.dtype().is_float() && value.is<Add, Sub, Mul>()) return false;
  switch (value.kind()) {
    case Int::kKind:
    case Float::kKind: return value.integer() == 0 && value.real() == 0;
    case Load::kKind:
      return reads_any(value[0], buffers) && !reads_any(list(value.operands(1)), buffers);
    case Add::kKind:
    case Sub::kKind: return is_linear(value[0], buffers) && is_linear(value[1], buffers);
    case Mul::kKind: return scales(value[0], value[1]) || scales(value[1], value[0]);
    case Select::kKind:
    case IfThenElse::kKind: return scales(value[1], value[0]) && is_linear(value[2], buffers);
    default: return false;
  }
}

void find_linear_sets(Stage& stage) {
  const Store store = only_store(stage.body);
  if (!store) return;
  if (stage.reduction &&
      (stage.reduction->operation != TENON_REDUCE_SUM || store.value().dtype().is_float())) {
    return;
  }
  const Nodes terms = stage.reduction ? stage.reduction->update.terms : Nodes{store.value()};
  if (mentions(list(terms), store.buffer())) return;
  std::vector<Nodes> candidates;
  Nodes all;
  for (const Operand& operand : stage.operands) {
    if (operand.is_written || std::count(all.begin(), all.end(), operand.buffer) != 0) continue;
    all.push_back(operand.buffer);
    candidates.push_back({operand.buffer});
  }
  if (all.size() > 1) candidates.push_back(all);
  const Node guard = If(stage.body[0]).condition();
  for (const Nodes& buffers : candidates) {
    if (!reads_any(guard, buffers) && !reads_any(list(store.indices()), buffers) &&
        std::all_of(terms.begin(), terms.end(),
                    [&](Node term) { return is_linear(term, buffers); })) {
      stage.linear_in.push_back(buffers);
    }
  }
}

void collect_terms(Node value, TenonKind kind, Nodes& terms) {
  if (value.kind() != kind) return terms.push_back(value);
  for (const Node operand : value) collect_terms(operand, kind, terms);
}

}  // namespace

void Index::absorb(size_t loop, Range counter) {
  const int64_t scale = std::exchange(scales[loop], 0);
  offset.start += std::min(scale * counter.start, scale * (counter.stop - 1));
  offset.stop += std::max(scale * counter.start, scale * (counter.stop - 1));
}

Store only_store(Node body) {
  if (body.size() != 1) return {};
  const If guarded(body[0]);
  return Store(guarded && !guarded.otherwise() && guarded.then().size() == 1 ? guarded.then()[0]
                                                                             : body[0]);
}

std::optional<Reduction> reduction_in(Node body) {
  constexpr std::pair<TenonKind, int32_t> kOperations[] = {{Add::kKind, TENON_REDUCE_SUM},
                                                           {Mul::kKind, TENON_REDUCE_PROD},
                                                           {Min::kKind, TENON_REDUCE_MIN},
                                                           {Max::kKind, TENON_REDUCE_MAX}};
  const std::optional<analysis::Update> update = analysis::update_of(only_store(body));
  if (!update || mentions(If(body[0]).condition(), update->store.buffer())) return std::nullopt;
  const bool forgets_at_nan = update->store.value().is<Min, Max>() &&
                              update->target.dtype().is_float() && !update->has_target_last;
  for (const auto& [kind, operation] : kOperations) {
    if (kind == update->operation) return Reduction{*update, operation, forgets_at_nan};
  }
  return std::nullopt;
}

Node keeping_nan(Node body) {
  const Store store = only_store(body);
  Node value = store.value();
  Nodes terms;
  collect_terms(value, value.kind(), terms);
  for (const Node term : terms) value = make(Select::kKind, {binary<Ne>(term, term), term, value});
  return substitute(body, {{store, store.with_operand(Store::Slot::value, value)}});
}

void derive_rules(Stage& stage, const Nodes& buffers) {
  const AccessReader reader(stage, buffers);
  stage.operands = operands_from(reader.accesses, stage.loops);
  if (reader.call) {
    stage.splits.resize(stage.loops.size());
    stage.obstacles.push_back(fmt::format(
        "this is replicated: the effects of its '{}' are not known", reader.call.kind_name()));
    return;
  }
  stage.reduction = reduction_in(stage.body);
  for (size_t loop = 0; loop < stage.loops.size(); ++loop)
    stage.splits.push_back(split_of(stage, loop));
  if (stage.loops.empty() && stage.body[0].is<For, While>()) {
    stage.obstacles.emplace_back("this loop is replicated: it is not a plain one of known bounds");
  }
  find_linear_sets(stage);
}

}  // namespace tenon::device_mesh
