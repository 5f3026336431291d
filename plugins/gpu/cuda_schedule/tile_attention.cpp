// Finds the nests that do this for each query, as lower-nn writes them for a GPU:
//
//   for key: scores[key] = f(sum of query[...] * keys[...])
//   largest = -inf
//   for key: largest = max(largest, scores[key])
//   total = 0
//   for key: power = exp(scores[key] - largest); total += power; weights[key] = power
//   for column: g(sum over key of weights[key] * values[...], largest, total)
//
// The columns must not depend on each other, as they go to different threads.
#include <algorithm>
#include <cmath>

#include "cuda_schedule/attention.hpp"

namespace tenon::cuda_schedule {
namespace {

Counter counter_of(For loop) { return {loop.var(), loop.stop()}; }

// The element that the statement sets to this literal; else none.
Load set_to(Node statement, double value) {
  const Store start(statement);
  if (!start || !equal(start.value(), real(value, kFloat32)) || !last_index_of(start).is<Int>())
    return {};
  return Load(load(start.buffer(), start.indices()));
}

bool is_narrow(const Counters& counters) {
  return counters.size() == 1 && expected(counters) > 0 && expected(counters) <= kWidestHead;
}

class AttentionReader {
 public:
  AttentionReader(const PerfectNest& nest, Host& host) : nest_(nest), host_(host) {
    for (const Node statement : nest.body) {
      if (statement.is<Allocate>()) own_.insert(statement[0]);
      if (!statement.is<Allocate, DeclBuffer>()) steps_.push_back(statement);
    }
  }

  std::optional<Attention> read() {
    if (steps_.size() != 6 || !has_four_loops()) return std::nullopt;
    std::optional<Matmul> scores = product_along(For(steps_[0]));
    std::optional<Matmul> results = product_along(For(steps_[5]));
    if (!scores || !results || !read_scores(*scores) || !read_softmax() ||
        !read_results(*results) || !keeps_to_itself(*scores, *results) ||
        host_.nest_of(steps_[5]).counters.empty()) {
      return std::nullopt;
    }
    // All the queries that meet the same keys and values may share a block.
    for (const Counter& counter : nest_.counters) {
      const bool is_batch = scores->b.follows(counter.var) || results->b.follows(counter.var);
      (is_batch ? scores->batch : scores->a.lines).push_back(counter);
    }
    for (Factor* factor : {&scores->a, &scores->b})
      factor->is_gathered = !factor->lies_along(factor->depth.back(), host_);
    results->b.is_depth_major = false;
    results->b.is_gathered = !results->b.lies_along(results->b.lines.back(), host_);
    return Attention{*scores, *results, last_largest_, total_};
  }

 private:
  [[nodiscard]] bool has_four_loops() const {
    const Node keys = For(steps_[0]).stop();
    const auto is_loop = [&](size_t step) { return For(steps_[step]).start().constant() == 0; };
    NodeSet counters;
    for (const Counter& counter : nest_.counters) counters.insert(counter.var);
    return is_loop(0) && is_loop(2) && is_loop(4) && is_loop(5) && !mentions(keys, counters) &&
           host_.bounds.purity(keys) == analysis::Purity::kPure &&
           host_.bounds.range(keys).lo >= 0 && equal(For(steps_[2]).stop(), keys) &&
           equal(For(steps_[4]).stop(), keys);
  }

  // With the factor that follows the loop as B.
  std::optional<Matmul> product_along(For loop) {
    PerfectNest inner{nest_.counters, loop.body()};
    inner.counters.push_back(counter_of(loop));
    std::optional<Matmul> product = sum_of_products_in(inner, host_);
    if (!product || product->sum.dtype() != kFloat32) return std::nullopt;
    if (product->a.follows(loop.var())) std::swap(product->a, product->b);
    product->b.lines = {counter_of(loop)};
    return product->a.follows(loop.var()) ? std::nullopt : product;
  }

  bool read_scores(const Matmul& scores) {
    const Store last(scores.epilogue[scores.epilogue.size() - 1]);
    scores_ = Buffer(last.buffer());
    return last && scores_.dtype() == kFloat32 && last_index_of(last) == scores.b.lines[0].var &&
           is_narrow(scores.depth);
  }

  bool read_softmax() {
    const For maximum(steps_[2]);
    const For powers(steps_[4]);
    const Nodes first = with_names_opened(maximum.body());
    const Node second = powers.body();
    largest_ = set_to(steps_[1], -HUGE_VAL);
    sum_ = set_to(steps_[3], 0);
    if (!largest_ || !sum_ || first.size() != 1 || second.size() != 3) return false;
    const FoldStep grows{kLargestScore, largest_, {}};
    const FoldStep adds{kSumOfWeights, sum_, {}};
    const Let power(second[0]);
    weights_ = Buffer(Store(second[2]).buffer());
    return power && weights_.dtype().is_float() && weights_.dtype().lanes == 1 &&
           equal(first[0], grows.taking(load(scores_, {maximum.var()}))) &&
           equal(power.value(), make(Exp::kKind, {load(scores_, {powers.var()}) - largest_})) &&
           equal(second[1], adds.taking(power.var())) &&
           equal(second[2], store(weights_, {powers.var()}, cast(weights_.dtype(), power.var())));
  }

  bool read_results(Matmul& results) const {
    results.epilogue = rewrite(results.epilogue, [&](Node node) {
      return equal(node, sum_) ? total_ : equal(node, largest_) ? last_largest_ : node;
    });
    const Counter& key = results.depth[0];
    return results.depth.size() == 1 && equal(key.extent, For(steps_[0]).stop()) &&
           !results.a.condition && equal(results.a.element, load(weights_, {key.var})) &&
           is_narrow(results.b.lines);
  }

  // The kernel has none of the four temporaries, and computes scores in another order.
  bool keeps_to_itself(const Matmul& scores, const Matmul& results) {
    const NodeSet temporaries{scores_.data(), weights_.data(), data_of(largest_), data_of(sum_)};
    Nodes rest = scores.epilogue.operands();
    rest.back() = evaluate(Store(rest.back()).value());
    NodeSet inner;
    visit(seq(rest), [&](Node node) {
      if (node.is<Allocate>()) inner.insert(node[0]);
    });
    for (const Factor* factor : {&scores.a, &scores.b, &results.b})
      rest.push_back(evaluate(factor->element));
    Effects::Touched whole = host_.effects.of(nest_.body);
    const auto is_fixed = [&](const auto& touched) {
      return inner.contains(touched.first) || (whole[touched.first] & kWrite) == 0;
    };
    return temporaries.size() == 4 && own_ == temporaries &&
           std::ranges::all_of(host_.effects.of(seq(rest)), is_fixed) &&
           !mentions(results.epilogue, temporaries) && !declares_other_views();
  }

  [[nodiscard]] bool declares_other_views() const {
    return std::ranges::any_of(nest_.body, [&](Node statement) {
      return statement.is<DeclBuffer>() && !own_.contains(data_of(statement));
    });
  }

  const PerfectNest& nest_;
  Host& host_;
  NodeSet own_;
  Nodes steps_;
  Buffer scores_;
  Buffer weights_;
  Load largest_;
  Load sum_;
  Node last_largest_ = var("largest", kFloat32);
  Node total_ = var("total", kFloat32);
};

Node attend_in_tiles(Node statement, Host& host) {
  const PerfectNest nest = host.nest_of(statement);
  const std::optional<Attention> attention = AttentionReader(nest, host).read();
  if (!attention) return host.map_within_if_serial(statement, nest);
  const Node kernel = attention_kernel(*attention, host.card.value_or(gpu::Card()));
  return kernel ? kernel : statement;
}

Node tile_attentions(Host& host, std::span<const Node> statements) {
  Nodes done;
  for (const Node statement : statements) {
    const At at(statement.location());
    done.push_back(attend_in_tiles(statement, host));
  }
  return seq(done);
}

}  // namespace

Node tile_attention(Node module) { return Host(module, tile_attentions).map(); }

}  // namespace tenon::cuda_schedule
