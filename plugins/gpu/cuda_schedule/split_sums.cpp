// A long sum with few results would leave most of the card idle. It becomes two nests: one gives a
// partial result for each part of the terms, and the other combines those and does all the rest.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tenon/draft/rounding.hpp>

#include "cuda_schedule/mappings.hpp"
#include "cuda_schedule/product.hpp"

namespace tenon::cuda_schedule {
namespace {

// Parts are multiples of this many terms, so that vectors and tiles stay aligned.
constexpr int64_t kPartGranule = 32;

// The rest are guesses at where a second launch pays.
constexpr int64_t kSmallestTile = 32;
constexpr int64_t kShortestSplitProduct = 2048;
constexpr int64_t kShortestProductPart = 256;
constexpr int64_t kShortestRowPart = 4096;
constexpr int64_t kShortestSplitColumn = 256;
constexpr int64_t kThreadsToFill = 1024;  // of a multiprocessor
constexpr int64_t kWholeTensorTerms = 1 << 20;

struct Split {
  int64_t parts = 1;
  bool must_be_even = false;
};

// Whether a group of threads would share the terms, and not a single one walk them.
bool reads_along_terms(const Reduction& sum, const PerfectNest& nest, Host& host) {
  const auto has_run = [&](Node counter) {
    return contains(sum.step.term, [&](Node node) {
      return node.is<Load>() && stride_of(last_index_of(node), counter, host.bounds) == 1;
    });
  };
  return sum.counters.size() == 1 && has_run(sum.counters[0].var) &&
         (nest.counters.empty() || !has_run(nest.counters.back().var));
}

Split wanted_split(const Reduction& sum, const PerfectNest& nest, Host& host) {
  const gpu::Card card = host.card.value_or(gpu::Card());
  const int64_t terms =
      nest.counters.empty() ? expected(sum.counters, kWholeTensorTerms) : expected(sum.counters);
  const std::optional<Matmul> product = product_in(nest, host);
  if (product && is_worth_tiling(*product, card)) {
    const int64_t idle_share =
        card.multiprocessors /
        std::max<int64_t>(blocks_of(*product, kSmallestTile, kSmallestTile), 1);
    if (idle_share < 8 || terms < kShortestSplitProduct) return {};
    return {std::min(idle_share, terms / kShortestProductPart), true};
  }
  const int64_t results = std::max<int64_t>(expected(nest.counters, INT32_MAX), 1);
  if (reads_along_terms(sum, nest, host)) {
    const int64_t longest_whole = kLongestHeldRow * (nest.counters.empty() ? 1 : 4);
    if (terms <= longest_whole || results > card.multiprocessors / 2) return {};
    return {std::min(4 * card.multiprocessors / results, terms / kShortestRowPart)};
  }
  // One thread walks a part, and then another walks the partial results.
  const int64_t idle_share = card.multiprocessors * kThreadsToFill / results;
  if (idle_share < 8 || terms < kShortestSplitColumn) return {};
  return {std::min(idle_share, static_cast<int64_t>(std::sqrt(terms)))};
}

// None if no two parts come of it.
Node in_parts(const Reduction& sum, const PerfectNest& nest, Split split) {
  Counters counters = sum.counters;
  Counter& longest =
      *std::ranges::max_element(counters, {}, [](const Counter& each) { return expected({each}); });
  const auto [level, whole] = longest;
  const DType dtype = whole.dtype();
  const auto is_even = [&] {
    return whole.constant().value_or(1) % (split.parts * kPartGranule) == 0;
  };
  while (split.must_be_even && split.parts > 1 && !is_even()) --split.parts;
  // The rounded length may be past the counter's dtype, so neither it nor a position that is past
  // the end is computed in that.
  const Node granules = ceil_div(cast(kInt64, whole), split.parts * kPartGranule);
  longest = {var(level.text(), dtype), cast(dtype, granules) * kPartGranule};
  if (longest.extent.constant() > 0)
    split.parts = ceil_div(whole.integer(), longest.extent.integer());
  if (split.parts < 2) return {};

  const Counter part{var("part", dtype), integer(split.parts, dtype)};
  Counters all = nest.counters;
  all.insert(all.begin(), part);
  const DType index = index_type(all);
  const Node slot = point_number(all, index);
  const DType element = sum.step.target.dtype();
  const Buffer partial = buffer("partial", list({points_of(all, index)}), element);

  const Node first = part.var * longest.extent;
  const Node position = first + longest.var;
  builder::Nest share;
  const builder::Local own = share.local("own", sum.step.fold.identity(element));
  Node step = own.set(sum.step.fold(own.get(), substitute(sum.step.term, {{level, position}})));
  const bool ends_evenly = whole.is<Int>() && whole.integer() % longest.extent.integer() == 0;
  if (!ends_evenly) step = if_then(binary<Lt>(longest.var, whole - first), step);
  share.add(PerfectNest{counters, seq({step})}.as_loops());
  share.add(store(partial, {slot}, own.get()));

  Node combine = sum.step.taking(load(partial, {slot}));
  if (sum.has_terms) combine = if_then(sum.has_terms, combine);
  const Node rest = seq({sum.before, PerfectNest{{part}, seq({combine})}.as_loops(), sum.after});
  remark(current_location(), fmt::format("this sum is taken in {} parts", split.parts));
  return seq({allocate_buffer(partial), clone(PerfectNest{all, share.finish()}.as_loops()),
              PerfectNest{nest.counters, rest}.as_loops()});
}

// None if the nest is to stay as it is.
Node split_nest(const PerfectNest& nest, Host& host) {
  std::optional<Reduction> sum = reduction_in(nest, host);
  if (!sum) return {};
  // Narrow floats would round in other places.
  const DType element = sum->step.target.dtype();
  if ((element.is_float() && element.bits < 32) || sum->step.fold.depends_on_order(element))
    return {};
  const size_t loops = sum->counters.size();
  const PerfectNest merged =
      with_merged_counters({sum->counters, seq({sum->step.taking(sum->step.term)})}, host);
  const std::optional<FoldStep> step = fold_step_of(merged.body[0]);
  if (!step) return {};
  sum->counters = merged.counters;
  sum->step.term = step->term;
  if (const Split split = wanted_split(*sum, nest, host); split.parts > 1) {
    if (const Node parts = in_parts(*sum, nest, split)) return parts;
  }
  // Threads share a row only if it is one loop.
  if (loops == 1 || merged.counters.size() > 1) return {};
  return PerfectNest{nest.counters, seq({sum->before, merged.as_loops(), sum->after})}.as_loops();
}

Node split_statements(Host& host, std::span<const Node> statements) {
  Nodes done;
  for (const Node statement : statements) {
    const At at(statement.location());
    const PerfectNest nest = host.nest_of(statement);
    // The store that starts a lone sum belongs with its second nest, and needs no launch.
    const bool has_start = nest.counters.empty() && !done.empty() && done.back().is<Store>();
    const Node parts =
        split_nest(has_start ? PerfectNest{{}, seq({done.back(), nest.body})} : nest, host);
    if (parts && has_start) done.pop_back();
    done.push_back(parts ? parts : host.map_within_if_serial(statement, nest));
  }
  return seq(done);
}

}  // namespace

Node split_sums(Node module) { return Host(module, split_statements).map(); }

}  // namespace tenon::cuda_schedule
