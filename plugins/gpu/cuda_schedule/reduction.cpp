#include "cuda_schedule/reduction.hpp"

#include <algorithm>

namespace tenon::cuda_schedule {
namespace {

// Each name may double the size of the code.
constexpr size_t kMostOpenedNames = 8;

Node test_above_zero(Node count, analysis::Bounds& bounds) {
  return bounds.range(count).lo < 1 ? binary<Gt>(count, 0) : Node();
}

class ReductionReader {
 public:
  explicit ReductionReader(Host& host) : host_(host) {}

  // Goes down to the step, and notes each loop on the way.
  std::optional<FoldStep> read(For loop) {
    if (loop.start().constant() != 0 || !analysis::is_index_type(loop.var().dtype()))
      return std::nullopt;
    const bool may_be_negative = host_.bounds.range(loop.stop()).lo < 0;
    counters.push_back({loop.var(), may_be_negative ? binary<Max>(loop.stop(), 0) : loop.stop()});
    Nodes statements = with_names_opened(loop.body());
    if (!statements.empty() && takes_start(If(statements.front())))
      statements.erase(statements.begin());
    if (statements.size() != 1) return read_inner_total(statements);
    return statements[0].is<For>() ? read(For(statements[0])) : fold_step_of(statements[0]);
  }

  Counters counters;
  Node start;  // what the loops do in their first iteration alone

 private:
  // `if i == 0 and j == 0: ...`, with all the loops so far.
  bool takes_start(If branch) {
    NodeSet tested;
    if (!branch || branch.otherwise() || start || !tests_zeros(branch.condition(), tested))
      return false;
    Substitution zeros;
    for (const Counter& counter : counters) zeros[counter.var] = integer(0, counter.var.dtype());
    const auto is_tested = [&](const Counter& each) { return tested.contains(each.var); };
    if (tested.size() != counters.size() || !std::ranges::all_of(counters, is_tested)) return false;
    start = substitute(branch.then(), zeros);
    if (const Node runs = test_above_zero(points_of(counters, kInt64), host_.bounds))
      start = if_then(runs, start);
    return true;
  }

  static bool tests_zeros(Node condition, NodeSet& tested) {
    if (condition.is<And>())
      return tests_zeros(condition[0], tested) && tests_zeros(condition[1], tested);
    tested.insert(condition[0]);
    return condition.is<Eq>() && condition[1].constant() == 0;
  }

  // `own = identity; for ...: own = fold(own, term); target = fold(target, own)`
  std::optional<FoldStep> read_inner_total(Nodes statements) {
    if (statements.size() != 5 || !statements[0].is<Allocate>() ||
        !statements[1].is<DeclBuffer>() || !statements[3].is<For>()) {
      return std::nullopt;
    }
    const Store first(statements[2]);
    const Node outer_start = std::exchange(start, seq());  // none may stand within
    const std::optional<FoldStep> inner = read(For(statements[3]));
    start = outer_start;
    const std::optional<FoldStep> outer = fold_step_of(statements[4]);
    if (!first || !inner || !outer) return std::nullopt;
    const Load own = inner->target;
    const bool is_same_total =
        data_of(own) == statements[0][0] && data_of(outer->target) != data_of(own) &&
        equal(load(first.buffer(), first.indices()), own) && equal(outer->term, own) &&
        equal(first.value(), inner->fold.identity(own.dtype())) && inner->fold == outer->fold &&
        !inner->fold.depends_on_order(own.dtype());
    if (!is_same_total) return std::nullopt;
    return FoldStep{outer->fold, outer->target, inner->term};
  }

  Host& host_;
};

bool is_self_contained(const Reduction& reduction, const PerfectNest& nest, Host& host) {
  const auto is_pure = [&](Node node) {
    return host.bounds.purity(node) == analysis::Purity::kPure;
  };
  NodeSet inner = bound_in(nest.body);
  NodeSet moving = inner;
  for (const Counter& counter : nest.counters) moving.insert(counter.var);
  NodeSet own;
  for (const Counter& counter : reduction.counters) {
    if (!is_pure(counter.extent) || mentions(counter.extent, moving)) return false;
    inner.erase(counter.var);
    own.insert(counter.var);
  }
  const FoldStep& step = reduction.step;
  const Node place = last_index_of(step.target);
  if (step.target.dtype().lanes != 1 || !is_pure(place) || mentions(place, own) ||
      mentions(step.term, inner) || host.bounds.purity(step.term) == analysis::Purity::kEffects) {
    return false;
  }
  return std::ranges::none_of(storages_in(nest.body, host), [&](const Storage& storage) {
    return (storage.is_written || storage.is_inner) && contains(step.term, [&](Node node) {
             return node.is<Load>() && data_of(node) == storage.view.data();
           });
  });
}

}  // namespace

Node Fold::operator()(Node so_far, Node term) const {
  const Node joined =
      has_target_last ? make(operation, {term, so_far}) : make(operation, {so_far, term});
  return keeps_nan ? make(Select::kKind, {binary<Ne>(so_far, so_far), so_far, joined}) : joined;
}

bool Fold::depends_on_order(DType dtype) const {
  const bool is_extreme = operation == Min::kKind || operation == Max::kKind;
  return is_extreme && dtype.is_float() && !has_target_last && !keeps_nan;
}

Node FoldStep::taking(Node other) const {
  return store(target.buffer(), target.indices(), fold(target, other));
}

std::optional<FoldStep> fold_step_of(Node statement) {
  const Select choice(Store(statement).value());
  const std::optional<analysis::Update> update = analysis::update_of(
      choice ? statement.with_operand(Store::Slot::value, choice[2]) : statement);
  // `and` and `or` skip terms, which a thread that has only its own share would evaluate.
  if (!update || update->target.dtype().is_bool()) return std::nullopt;
  const bool is_extreme = update->operation == Min::kKind || update->operation == Max::kKind;
  const FoldStep step{{update->operation, is_extreme && update->has_target_last, bool(choice)},
                      update->target,
                      update->term()};
  // With several terms, the brackets would decide what becomes of a NaN.
  const bool needs_exact_form = choice || (is_extreme && step.target.dtype().is_float());
  if (needs_exact_form && (!is_extreme || update->terms.size() != 1)) return std::nullopt;
  if (choice && (step.fold.has_target_last || !equal(step.fold(step.target, step.term), choice)))
    return std::nullopt;
  return step;
}

Nodes with_names_opened(Node statements) {
  Nodes kept = statements.operands();
  if (kept.empty() || !kept.back().is<Store>()) return kept;
  for (size_t count = 0; count < kMostOpenedNames && kept.size() > 1; ++count) {
    const Let binding(kept[kept.size() - 2]);
    if (!binding || binding.var().dtype().is_handle()) break;
    kept.back() = substitute(kept.back(), {{binding.var(), binding.value()}});
    kept.erase(kept.end() - 2);
  }
  return kept;
}

Node Reduction::with_steps(Node steps) const {
  return seq({before, has_terms ? if_then(has_terms, steps) : steps, after});
}

std::optional<Reduction> reduction_in(const PerfectNest& nest, Host& host) {
  const Nodes statements = nest.body.operands();
  const auto loop = std::ranges::find_if(statements, [](Node each) { return each.is<For>(); });
  if (loop == statements.end()) return std::nullopt;
  ReductionReader reader(host);
  const std::optional<FoldStep> step = reader.read(For(*loop));
  if (!step) return std::nullopt;
  Reduction reduction{
      .before = seq({seq(Nodes(statements.begin(), loop)), reader.start ? reader.start : seq()}),
      .counters = reader.counters,
      .step = *step,
      .after = seq(Nodes(loop + 1, statements.end())),
      .has_terms = test_above_zero(points_of(reader.counters, kInt64), host.bounds)};
  if (has_loops(reduction.with_steps(seq())) || !is_self_contained(reduction, nest, host))
    return std::nullopt;
  return reduction;
}

}  // namespace tenon::cuda_schedule
