// Perfect nests, and the numbering of their points.
#include <tenon/draft/nests.hpp>

#include <tenon/draft/search.hpp>

namespace tenon::analysis {

PerfectNest PerfectNest::outer(size_t depth) const {
  PerfectNest result = *this;
  for (; result.counters.size() > depth; result.counters.pop_back()) {
    const auto [counter, extent] = result.counters.back();
    result.body = seq({for_loop(counter, integer(0, extent.dtype()), extent, result.body)});
  }
  return result;
}

std::vector<For> rectangle_in(const PerfectNest& nest, Bounds& bounds) {
  NodeSet counters;
  for (const Counter& counter : nest.counters) counters.insert(counter.var);
  std::vector<For> loops;
  for (Node body = nest.body; body.size() == 1 && body[0].is<For>(); body = loops.back().body()) {
    const For loop(body[0]);
    const Node range = list({loop.start(), loop.stop()});
    if (bounds.purity(range) != Purity::kPure || mentions(range, counters) ||
        !is_index_type(loop.var().dtype())) {
      break;
    }
    counters.insert(loop.var());
    loops.push_back(loop);
  }
  return loops;
}

DType index_type(const Counters& counters) {
  constexpr int64_t kMostNarrowPoints = int64_t{1} << 30;
  int64_t points = 1;
  for (const Counter& counter : counters) {
    if (counter.extent.constant().value_or(INT64_MAX) > kMostNarrowPoints) return kInt64;
    points *= counter.extent.integer();
    if (points > kMostNarrowPoints) return kInt64;
  }
  return kInt32;
}

Node points_of(const Counters& counters, DType dtype) {
  Node points = integer(1, dtype);
  for (const Counter& counter : counters) points = cast(dtype, counter.extent) * points;
  return points;
}

Substitution values_at(const Counters& counters, Node point, int lanes, Node lane) {
  Substitution values;
  for (size_t index = counters.size(); index-- > 0; lanes = 1) {
    const Node counter = counters[index].var;
    Node extent = cast(point.dtype(), counters[index].extent);
    if (extent.is<Int>()) {
      extent = integer(extent.integer() / lanes, extent.dtype());
    } else if (lanes > 1) {
      extent = binary<FloorDiv>(extent, lanes);
    }
    // An empty nest has no points, but must not divide by zero.
    if (extent.constant().value_or(0) == 0) extent = binary<Max>(extent, 1);
    Node value = cast(counter.dtype(), index == 0 ? point : binary<FloorMod>(point, extent));
    value = value * lanes;
    values[counter] =
        lane && index + 1 == counters.size() ? value + cast(value.dtype(), lane) : value;
    point = binary<FloorDiv>(point, extent);
  }
  return values;
}

std::optional<int64_t> stride_of(Node index, Node counter, Bounds& bounds) {
  int64_t stride = 0;
  for (const Term& term : bounds.affine(index).terms) {
    if (term.atom == counter) {
      stride = static_cast<int64_t>(term.factor);
    } else if (mentions(term.atom, counter)) {
      return std::nullopt;
    }
  }
  return stride;
}

}  // namespace tenon::analysis
