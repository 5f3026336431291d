// Gives threads to the loops that have none. Neighbouring nests are fused where that is proved safe
// and keeps their mapping. What cannot be proved independent runs in order, in one thread.
#include <fmt/core.h>

#include <algorithm>

#include "cuda_schedule/mappings.hpp"
#include "cuda_schedule/reduction.hpp"
#include "cuda_schedule/side_by_side.hpp"

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kPointThreads = 256;

// With fewer points inside a serial loop, a launch for each iteration costs more than it gains.
constexpr int64_t kFewestPointsToLaunch = 256;

// The host computes an array's size even if no thread gets to its allocation.
Node with_nonzero_divisors(Node extents, Host& host) {
  return rewrite(extents, [&](Node node) {
    if (!is_doubtful_division(node, host.bounds)) return node;
    const Node one = integer(1, node.dtype());
    return node.with_operand(1, make(Select::kKind, {binary<Eq>(node[1], 0), one, node[1]}));
  });
}

// An array that a thread cannot have becomes a slice of a global one. Gives their allocations.
Node slice_large_arrays(PerfectNest& nest, Host& host) {
  NodeSet inner = bound_in(nest.body);
  for (const Counter& counter : nest.counters) inner.insert(counter.var);
  const Node point = point_number(nest.counters, kInt64);
  Nodes allocations;
  Substitution moved;
  const Node body = rewrite(nest.body, [&](Node node) {
    if (!allocates_more_than(node, kMostThreadBytes) || analysis::initial_state(node) ||
        mentions(node[1], inner) || host.bounds.purity(node[1]) != analysis::Purity::kPure) {
      return node;
    }
    Node count = integer(1, kInt64);
    for (const Node extent : with_nonzero_divisors(node[1], host))
      count = binary<Max>(cast(kInt64, extent), 0) * count;
    count = ceil_div(count, kVectorBytes) * kVectorBytes;
    const Buffer all = buffer(node[0].text(), list({points_of(nest.counters, kInt64) * count}),
                              node[0].type()[0].dtype());
    allocations.push_back(allocate_buffer(all));
    moved[node[0]] = in_scope(node[0], "global");
    return let(moved[node[0]], address_of(all, {point * count}));
  });
  nest.body = substitute(body, moved);
  return seq(allocations);
}

std::optional<PerfectNest> fused_for_mapping(const PerfectNest& first, const PerfectNest& second,
                                             Host& host) {
  const auto [depth, deepest] = std::minmax({first.counters.size(), second.counters.size()});
  const PerfectNest& deeper = first.counters.size() == deepest ? first : second;
  // Points that each run a loop want more threads than a row has.
  if (deepest > depth + 1 || (deepest > depth && has_loops(deeper.body))) return std::nullopt;
  std::optional<PerfectNest> both = host.fused(first.outer(depth), second.outer(depth));
  if (!both) return std::nullopt;
  if (const Node length = row_length(*both, host)) {
    // With no counter there is one block, which must not take over a long loop.
    const bool is_short = length.constant().value_or(INT64_MAX) <= kLongestHeldRow;
    return depth > 0 || is_short ? both : std::nullopt;
  }
  const bool loses_threads = depth != deepest || row_length(first, host) ||
                             row_length(second, host) || (depth == 0 && has_loops(both->body));
  return loses_threads ? std::nullopt : both;
}

bool holds_wide_nest(Node statement, Host& host) {
  if (!host.can_steer(statement)) return false;
  const analysis::Bounds::Scope scope(host.bounds);
  host.bounds.enter(statement);
  for (const Node body : statement) {
    for (const Node inner : Seq(body)) {
      const Node points = points_of(host.nest_of(inner).counters, kInt64);
      if (points.constant().value_or(INT64_MAX) >= kFewestPointsToLaunch ||
          holds_wide_nest(inner, host)) {
        return true;
      }
    }
  }
  return false;
}

// A GPU's vector access must be aligned, and one that was written for the host need not be.
Node with_unaligned_vectors_split(Node body, Host& host) {
  return rewrite(body, [&](Node node) {
    const Ramp run(node.is<Load, Store>() ? node[node.size() - 1] : Node());
    if (run.stride().constant() != 1) return node;
    const int lanes = run.dtype().lanes;
    const analysis::Affine first = host.bounds.affine(run.base());
    const auto is_whole = [&](const analysis::Term& term) { return term.factor % lanes == 0; };
    if (first.constant % lanes == 0 && std::ranges::all_of(first.terms, is_whole)) return node;
    // The simplifier would turn a sum with a ramp back into a run. The base is not repeated, as
    // `Host::is_private` counts the loads in it.
    Nodes offsets;
    Nodes picks;
    for (int lane = 0; lane < lanes; ++lane) {
      offsets.push_back(integer(lane, run.base().dtype()));
      picks.push_back(integer(lane));
    }
    const Node each = make(Shuffle::kKind, {list(offsets), list(picks)});
    return node.with_operand(node.size() - 1, broadcast(run.base(), lanes) + each);
  });
}

// A few short sums gain nothing from more threads, and one thread each keeps their order.
bool is_tiny_sum(const PerfectNest& nest, Host& host) {
  constexpr int64_t kMostTerms = 64;
  constexpr int64_t kMostSums = 256;
  const int64_t sums = expected(nest.counters, INT64_MAX);
  const std::optional<Reduction> sum =
      sums > 1 && sums <= kMostSums ? reduction_in(nest, host) : std::nullopt;
  return sum && expected(sum->counters, INT64_MAX) <= kMostTerms;
}

Node map_nest(PerfectNest nest, Host& host) {
  nest.body = with_unaligned_vectors_split(nest.body, host);
  const TenonLocation where = current_location();
  if (row_length(nest, host) && !is_tiny_sum(nest, host)) {
    remark(where, "the threads of a group share each row of this nest");
    return map_rows(nest, host);
  }
  if (!nest.counters.empty()) {
    remark(where, fmt::format("{} of this nest's loops get threads", nest.counters.size()));
    return map_points(nest, host);
  }
  // A branch costs no further launches, however narrow its nests are.
  const bool is_branch =
      nest.body[0].is<If>() && host.can_steer(nest.body[0]) && has_loops(nest.body);
  if (nest.body.size() == 1 && (is_branch || holds_wide_nest(nest.body[0], host)))
    return host.map_within(nest.body[0]);
  remark(where, "this runs in one thread: no loop around it is proved independent");
  return map_points(nest, host);
}

Node map_statements(Host& host, std::span<const Node> statements) {
  Nodes kernels;
  for (size_t next = 0; next < statements.size();) {
    const At at(statements[next].location());
    PerfectNest nest = host.nest_of(statements[next++]);
    for (; next < statements.size(); ++next) {
      std::optional<PerfectNest> both =
          fused_for_mapping(nest, host.nest_of(statements[next]), host);
      if (!both) break;
      nest = *std::move(both);
    }
    kernels.push_back(map_nest(nest, host));
  }
  return side_by_side(seq(kernels), host);
}

}  // namespace

Node map_points(PerfectNest nest, Host& host) {
  nest = without_temporaries(nest, host);
  const Node arrays = slice_large_arrays(nest, host);
  nest = with_merged_counters(nest, host);
  const Counters& counters = nest.counters;
  int lanes = counters.empty() ? 1 : widest_lanes(nest.body, counters.back().var, host);
  while (counters.size() > 1 && counters.back().extent.constant().value_or(1) % lanes != 0)
    lanes /= 2;
  // Points that each run a loop, and do not fill the card, gain more from threads than from
  // vectors.
  const int64_t to_fill_card = host.card.value_or(gpu::Card()).multiprocessors * kPointThreads;
  const bool are_few = expected(counters, INT64_MAX) < to_fill_card;
  if (are_few && has_loops(nest.body)) lanes = 1;

  const DType dtype = index_type(counters);
  const Node points = points_of(counters, dtype);
  const Node runs = ceil_div(points, lanes);
  const int64_t threads =
      std::clamp<int64_t>(runs.constant().value_or(kPointThreads), 1, kPointThreads);
  const Node block = var("block", dtype);
  const Node thread = var("thread");
  const Node run = var("run", dtype);
  const Node lane = var("lane");
  const analysis::Bounds::Scope scope(host.bounds);
  host.bounds.bind_counter(run, integer(0, dtype), runs);
  const Node body = substitute(nest.body, values_at(counters, run, lanes, lane));
  Node tail;
  if (counters.size() == 1 && lanes > 1 && points.constant().value_or(1) % lanes != 0) {
    const Node is_inside = binary<Lt>(run * lanes + cast(dtype, lane), points);
    tail = clone(for_loop(lane, integer(0), integer(lanes), if_then(is_inside, body)));
  }
  const Node work = seq({let(run, block * threads + cast(dtype, thread)),
                         if_then(binary<Lt>(run, quotient(points, lanes)),
                                 in_vectors(body, lane, lanes, host), tail)});
  return seq({arrays, launch(block, ceil_div(runs, threads), "blockIdx.x",
                             launch(thread, integer(threads), "threadIdx.x", work))});
}

Node map_loops(Node module) { return Host(module, map_statements).map(); }

}  // namespace tenon::cuda_schedule
