#include "loops/reshape_loops.hpp"

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/nests.hpp>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

constexpr int64_t kWidestBorder = 8;

void add_terms(Node condition, Nodes& terms) {
  if (!condition.is<And>()) return terms.push_back(condition);
  for (const Node side : condition) add_terms(side, terms);
}

Node over(For loop, int64_t start, int64_t stop, Node body) {
  const DType dtype = loop.var().dtype();
  return loop.with_operands({loop.var(), integer(start, dtype), integer(stop, dtype), body});
}

bool is_constant(For loop) {
  return loop.start().is<Int>() && loop.stop().is<Int>() && loop.var().dtype().is_signed() &&
         loop.start().integer() >= INT32_MIN && loop.stop().integer() <= INT32_MAX;
}

}  // namespace

Nodes peel_borders(For loop, analysis::Bounds& bounds) {
  if (!is_constant(loop)) return {};
  Nodes terms;
  visit(loop.body(), [&](Node node) {
    if (node.is<IfThenElse>()) add_terms(node[0], terms);
  });
  const int64_t first = loop.start().integer();
  const int64_t end = loop.stop().integer();
  if (terms.empty() || end - first <= 2 * kWidestBorder) return {};
  const auto holds = [&](Node term, int64_t start, int64_t stop) {
    // A counter of its own keeps this range out of what is known of the loop's.
    const Node counter = var("i", loop.var().dtype());
    const analysis::Bounds::Scope scope(bounds);
    bounds.bind_counter(counter, integer(start, counter.dtype()), integer(stop, counter.dtype()));
    return bounds.proves(substitute(term, {{loop.var(), counter}}));
  };
  int64_t start = first;
  int64_t stop = end;
  Substitution decided;
  for (const Node term : terms) {
    const auto is_other = [&](Node part) { return part.is<Var>() && part != loop.var(); };
    if (bounds.purity(term) != analysis::Purity::kPure || contains(term, is_other) ||
        !holds(term, first + kWidestBorder, end - kWidestBorder)) {
      continue;
    }
    while (!holds(term, start, end - kWidestBorder)) ++start;
    while (stop > end - kWidestBorder && !holds(term, start, stop)) --stop;
    decided[term] = boolean(true);
  }
  if (start == first && stop == end) return {};
  const Node middle = rewrite(loop.body(), [&](Node original, Node node) {
    if (decided.contains(original)) return boolean(true);
    if (node.is<And>() && node[1].constant() == 1) return node[0];
    return node.is<And, IfThenElse>() && node[0].constant() == 1 ? node[1] : node;
  });
  Nodes loops;
  if (start != first) loops.push_back(clone(over(loop, first, start, loop.body())));
  loops.push_back(clone(over(loop, start, stop, middle)));
  if (stop != end) loops.push_back(clone(over(loop, stop, end, loop.body())));
  return loops;
}

Node spread_reduction(Func function, For loop, int lanes, analysis::Dependences& dependences) {
  if (!is_constant(loop) || loop.body().size() != 1) return {};
  const std::optional<analysis::Update> update = analysis::update_of(loop.body()[0]);
  if (!update || update->operation == Mul::kKind || !update->target.dtype().is_integer()) return {};
  const int64_t first = loop.start().integer();
  const int64_t chunks = (loop.stop().integer() - first) / lanes;
  if (chunks < 2) return {};
  const Load target = update->target;
  const TenonKind operation = update->operation;
  const Node term = update->term();
  const auto reads_target = [&](Node part) {
    return part.is<Load>() && dependences.may_overlap(function, data_of(part), data_of(target));
  };
  const Node place = list(target.indices());
  if (analysis::Bounds().purity(term) == analysis::Purity::kEffects ||
      contains(term, reads_target) || analysis::Bounds().purity(place) != analysis::Purity::kPure ||
      mentions(place, loop.var())) {
    return {};
  }

  const DType dtype = loop.var().dtype();
  const Buffer partial = buffer("partial", integer_list({lanes}), target.dtype(), "local");
  const auto each_lane = [&](std::string_view mode, const auto& body) {
    const Node lane = var("lane", dtype);
    return for_loop(lane, integer(0, dtype), integer(lanes, dtype), body(lane), mode);
  };
  const Node chunk = var("chunk", dtype);
  const Node begin = each_lane("vectorized", [&](Node lane) {
    return store(partial, {lane},
                 operation == Add::kKind ? integer(0, target.dtype()) : Node(target));
  });
  const Node step = each_lane("vectorized", [&](Node lane) {
    const Node next = substitute(term, {{loop.var(), chunk * lanes + lane + first}});
    return store(partial, {lane}, make(operation, {load(partial, {lane}), next}));
  });
  const Node finish = each_lane("serial", [&](Node lane) {
    return update->store.with_operand(Store::Slot::value,
                                      make(operation, {target, load(partial, {lane})}));
  });
  const int64_t rest = first + chunks * lanes;
  return seq({allocate_buffer(partial), begin,
              for_loop(chunk, integer(0, dtype), integer(chunks, dtype), step), finish,
              rest == loop.stop().integer()
                  ? seq()
                  : over(loop, rest, loop.stop().integer(), loop.body())});
}

}  // namespace tenon::loops
