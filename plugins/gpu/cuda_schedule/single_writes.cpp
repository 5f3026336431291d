#include "cuda_schedule/single_writes.hpp"

#include <set>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>

namespace tenon::cuda_schedule {
namespace {

constexpr analysis::Wide kMostTriedWrites = 1 << 16;

class WriteCounter {
 public:
  WriteCounter(Effects& effects, analysis::Bounds& bounds) : effects_(effects), bounds_(bounds) {}

  void walk(Node node) {
    if (node.category() == "expr") return;
    if (node.is<Let>() && analysis::is_index_type(node[0].dtype()))
      names_[node[0]] = substitute(node[1], names_);
    if (node.is<Store>() && gpu::is_shared(analysis::scope_of(data_of(node)))) {
      for (const Node owner : effects_.owners(node[0])) writes[owner] += always_moves(node) ? 1 : 2;
    }
    if (node.is<For, While>()) loops_.push_back(node);
    for (const Node part : node) walk(part);
    if (node.is<For, While>()) loops_.pop_back();
  }

  std::unordered_map<Node, int> writes;  // to one element: 1, or maybe more

 private:
  bool always_moves(Node site) {
    if (loops_.empty()) return true;
    const Node index = substitute(site[site.size() - 1], names_);
    const Node first = index.is<Ramp>() ? index[0] : index;
    if (!analysis::is_index_type(first.dtype()) ||
        bounds_.purity(first) != analysis::Purity::kPure) {
      return false;
    }
    NodeSet counters;
    for (const Node loop : loops_) {
      if (!loop.is<For>()) return false;
      counters.insert(loop[0]);
    }
    analysis::Affine form = bounds_.affine(first);
    std::erase_if(form.terms,
                  [&](const analysis::Term& term) { return !mentions(term.atom, counters); });
    return tells_apart(analysis::to_expression(form, first.dtype()), counters);
  }

  // Tries all values of the counters, for all values of the index's other variables.
  bool tells_apart(Node index, const NodeSet& counters) {
    NodeSet others;
    visit(index, [&](Node part) {
      if (part.is<Var>() && !counters.contains(part)) others.insert(part);
    });
    const analysis::Wide iterations = count_of(counters);
    const analysis::Wide cases = count_of(others);
    if (iterations * cases > kMostTriedWrites) return false;
    for (analysis::Wide each = 0; each < cases; ++each) {
      const Node in_this_case = substitute(index, values_of(others, each));
      std::set<int64_t> seen;
      for (analysis::Wide iteration = 0; iteration < iterations; ++iteration) {
        const Node place =
            analysis::simplify(substitute(in_this_case, values_of(counters, iteration)), bounds_);
        if (!place.is<Int>() || !seen.insert(place.integer()).second) return false;
      }
    }
    return true;
  }

  analysis::Wide length_of(Node variable) {
    const analysis::Interval range = bounds_.range(variable);
    return std::max<analysis::Wide>(range.hi - range.lo + 1, 1);
  }

  // The combinations of their values, counted only up to just past the limit.
  analysis::Wide count_of(const NodeSet& variables) {
    analysis::Wide count = 1;
    for (const Node variable : variables)
      count = std::min(count * length_of(variable), kMostTriedWrites + 1);
    return count;
  }

  Substitution values_of(const NodeSet& variables, analysis::Wide combination) {
    Substitution values;
    for (const Node variable : variables) {
      const analysis::Wide value = bounds_.range(variable).lo + combination % length_of(variable);
      values[variable] = integer(static_cast<int64_t>(value), variable.dtype());
      combination /= length_of(variable);
    }
    return values;
  }

  Effects& effects_;
  analysis::Bounds& bounds_;
  Nodes loops_;  // around the node in hand
  Substitution names_;
};

}  // namespace

NodeSet tiles_written_once(Node code, Effects& effects, analysis::Bounds& bounds) {
  WriteCounter counter(effects, bounds);
  counter.walk(code);
  NodeSet tiles;
  for (const auto& [tile, count] : counter.writes) {
    if (count == 1) tiles.insert(tile);
  }
  return tiles;
}

}  // namespace tenon::cuda_schedule
