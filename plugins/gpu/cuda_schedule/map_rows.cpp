// Reductions along a row, with the work before and after them: softmax, normalisations. A thread
// owns the same columns in every loop, so the row's elements need no barrier. Every thread keeps
// each scalar, and a reduction brings these to one value, in another order than the loop's.
#include <algorithm>
#include <bit>
#include <tenon/analysis/pools.hpp>

#include "cuda_schedule/mappings.hpp"
#include "cuda_schedule/reduction.hpp"

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kRunsPerThread = 4;
constexpr int64_t kMostRowThreads = 512;
constexpr int64_t kRowBlockThreads = 128;
constexpr int64_t kMostRepeats = 4;

// The fold of `s = s + x`, or of its like; nothing if the loop uses the scalar in any other way.
std::optional<Fold> reduction_of(const Storage& scalar) {
  const std::optional<FoldStep> step = fold_step_of(scalar.uses.back().site);
  if (!step) return std::nullopt;
  const size_t own_uses = step->fold.keeps_nan ? 5 : 2;
  return scalar.uses.size() == own_uses ? std::optional(step->fold) : std::nullopt;
}

Node allreduce(const Fold& fold, Node share, Node thread) {
  const Node a = var("a", share.type());
  const Node b = var("b", share.type());
  const Node reducer =
      make(find_kind(gpu::kReducer),
           {list({a, b}), list({fold.identity(share.dtype())}), seq({evaluate(fold(a, b))})});
  const Node call =
      make(find_kind(gpu::kAllreduce), {integer(1), share, boolean(true), share, thread});
  return make(Attr::kKind, {reducer, {}, call}, {{"key", str("reduce_scope")}});
}

// A few repeats of one body, such as Newton's steps for a reciprocal, are no loop along the row.
Node with_repeats_written_out(Node statement) {
  const For loop(statement);
  const int64_t count = loop ? loop.stop().constant().value_or(INT64_MAX) : INT64_MAX;
  if (count > kMostRepeats || loop.start().constant() != 0 || mentions(loop.body(), loop.var()))
    return statement;
  Nodes copies;
  for (int64_t done = 0; done < count; ++done) copies.push_back(clone(loop.body()));
  return seq(copies);
}

class Rows {
 public:
  // All the loops along the row get one counter.
  Rows(const PerfectNest& nest, Host& host)
      : host_(host), counters_(nest.counters), original_(nest.body) {
    Nodes statements = map_operands(nest.body, with_repeats_written_out).operands();
    for (Node& statement : statements) {
      const For loop(statement);
      if (!loop) continue;
      if (!length_) {
        length_ = loop.stop();
        column_ = var("column", length_.dtype());
      }
      if (loop.start().constant().value_or(-1) < 0 ||
          !analysis::is_index_type(loop.var().dtype()) ||
          !host.bounds.exact(loop.stop()).plus(host.bounds.exact(length_), -1).is_zero()) {
        return;
      }
      const Node counter = cast(loop.var().dtype(), column_);
      Node body = substitute(loop.body(), {{loop.var(), counter}});
      if (loop.start().integer() > 0) body = if_then(binary<Ge>(counter, loop.start()), body);
      statement = over_columns(body);
    }
    if (length_) body_ = seq(statements);
  }

  Node length() { return body_ && is_sound() && is_coalesced() ? length_ : Node(); }

  Node kernel() {
    choose_threads();
    hold_in_registers();
    Nodes work = declarations_;
    for (const Node statement : seq({body_, seq(row_results_)}))
      work.push_back(statement.is<For>() ? along_row(statement[3]) : statement);
    if (!results_.empty()) work.push_back(if_then(binary<Eq>(thread_, 0), seq(results_)));

    const DType dtype = index_type(counters_);
    const Node rows = points_of(counters_, dtype);
    // A barrier must not stand under the test of the row, so a row that needs one has its block.
    const bool has_shuffles = option("shuffles").integer() != 0;
    const bool needs_barrier = threads_ > gpu::kWarpSize || !has_shuffles;
    const int64_t height = needs_barrier || counters_.empty() ? 1 : kRowBlockThreads / threads_;
    const Node block = var("block", dtype);
    const Node group = var("group");
    const Node row = var("row", dtype);
    Node each = substitute(seq(work), values_at(counters_, row));
    if (height > 1) each = if_then(binary<Lt>(row, rows), each);
    each = seq({let(row, block * height + cast(dtype, group)), each});
    const Node root = launch(block, ceil_div(rows, height), "blockIdx.x",
                             launch(group, integer(height), "threadIdx.y",
                                    launch(thread_, integer(threads_), "threadIdx.x", each)));
    return gpu::lower_allreduce(gpu::Kernel(root), false, has_shuffles);
  }

 private:
  [[nodiscard]] Node over_columns(Node body) const {
    return for_loop(column_, integer(0, length_.dtype()), length_, body);
  }

  [[nodiscard]] bool is_row(const Storage& storage) const {
    return mentions(storage.index(), column_);
  }

  [[nodiscard]] bool is_within_a_loop(Node pointer) const {
    return std::any_of(body_.begin(), body_.end(), [&](Node statement) {
      return statement.is<For>() && contains(statement, [&](Node node) {
               return node.is<Allocate>() && node[0] == pointer;
             });
    });
  }

  // One element for each column, or one for the whole row.
  bool is_row_or_scalar(const Storage& storage) {
    NodeSet inner = bound_in(body_);
    inner.erase(column_);
    return storage.is_plain && storage.has_one_index && !mentions(storage.index(), inner) &&
           (!is_row(storage) || stride_of(storage.index(), column_, host_.bounds).value_or(0) != 0);
  }

  bool is_sound() {
    NodeSet moving = bound_in(body_);
    for (const Counter& counter : counters_) moving.insert(counter.var);
    const int64_t room = is_short() ? kLongestHeldRow * kFloat64.bytes() : kMostThreadBytes;
    if (mentions(length_, moving) || host_.bounds.purity(length_) != analysis::Purity::kPure ||
        contains(body_, [&](Node node) {
          return allocates_more_than(node, room) ||
                 (node.kind() >= TENON_CORE_KIND_COUNT && node.category() == "stmt");
        })) {
      return false;
    }
    for (const Storage& storage : storages_in(body_, host_)) {
      const Node pointer = storage.view.data();
      if (!storage.is_written || is_within_a_loop(pointer)) continue;
      if (!is_row_or_scalar(storage)) return false;
      const bool is_own = host_.is_private(pointer, original_);
      if (!is_row(storage) && !is_own && (storage.is_inner || !storage.starts_with_store()))
        return false;
    }
    return std::all_of(body_.begin(), body_.end(), [&](Node statement) {
      const std::vector<Storage> scalars = scalars_written_by(For(statement).body());
      return std::all_of(scalars.begin(), scalars.end(),
                         [](const Storage& scalar) { return reduction_of(scalar).has_value(); });
    });
  }

  // Where the rows themselves lie side by side, a thread for each reads better.
  bool is_coalesced() {
    bool runs_along = false;
    for (const Storage& storage : storages_in(body_, host_)) {
      for (const Use& use : storage.uses) {
        if (!mentions(use.index, column_)) continue;
        runs_along = runs_along || stride_of(use.index, column_, host_.bounds) == 1;
        if (!counters_.empty() && stride_of(use.index, counters_.back().var, host_.bounds) == 1)
          return false;
      }
    }
    return runs_along;
  }

  std::vector<Storage> scalars_written_by(Node loop_body) {
    std::vector<Storage> scalars = storages_in(loop_body, host_);
    std::erase_if(scalars, [&](const Storage& storage) {
      const Node pointer = storage.view.data();
      return !storage.is_written || is_row(storage) || held_rows_.contains(pointer) ||
             is_within_a_loop(pointer);
    });
    return scalars;
  }

  void choose_threads() {
    const DType dtype = index_type({{column_, length_}});
    Node outside = body_;
    // What stays in registers has no say in the width of a vector.
    for (const Storage& storage : storages_in(body_, host_)) {
      if (storage.is_plain && host_.is_private(storage.view.data(), original_))
        outside = redirected(outside, storage.uses, local_buffer("held", 1, storage.view.dtype()),
                             integer(0));
    }
    lanes_ = kVectorBytes;
    bool has_vectors = false;
    for (const Node statement : outside) {
      const int widest = widest_lanes(For(statement).body(), column_, host_);
      if (widest > 1) lanes_ = std::min(lanes_, widest);
      has_vectors = has_vectors || widest > 1;
    }
    // A lone short row has a whole warp to itself.
    const bool fits_its_warp =
        counters_.empty() && length_.constant().value_or(INT64_MAX) <= gpu::kWarpSize;
    if (!has_vectors || fits_its_warp) lanes_ = 1;
    while (length_.constant().value_or(1) % lanes_ != 0) lanes_ /= 2;
    runs_ = quotient(cast(dtype, length_), lanes_);
    if (runs_.is<Int>()) {
      const auto runs = static_cast<uint64_t>(std::max<int64_t>(runs_.integer(), 1));
      const uint64_t wanted =
          std::max<uint64_t>(std::min<uint64_t>(runs, gpu::kWarpSize), runs / kRunsPerThread);
      threads_ = std::min(static_cast<int64_t>(std::bit_ceil(wanted)), kMostRowThreads);
    }
    steps_ = ceil_div(runs_, threads_);
    step_ = var("step", dtype);
  }

  [[nodiscard]] bool is_short() const {
    return length_.constant().value_or(INT64_MAX) <= kLongestHeldRow;
  }

  void hold_in_registers() {
    Nodes pointers;
    for (const Storage& storage : storages_in(body_, host_))
      pointers.push_back(storage.view.data());
    for (const Node pointer : pointers) {
      // Each change makes new sites.
      for (Storage& storage : storages_in(body_, host_)) {
        if (storage.view.data() != pointer || is_within_a_loop(pointer)) continue;
        if (!storage.is_written) keep_one_row(storage);
        if (is_row_or_scalar(storage)) hold(storage);
      }
    }
  }

  // Narrows an input's uses to those of a row that is surely read whole.
  void keep_one_row(Storage& input) {
    const auto sure = std::find_if(input.uses.begin(), input.uses.end(), [&](const Use& use) {
      return use.is_certain && mentions(use.index, column_) &&
             host_.bounds.purity(use.index) == analysis::Purity::kPure;
    });
    if (sure == input.uses.end()) return;
    std::iter_swap(input.uses.begin(), sure);
    std::erase_if(input.uses, [&, index = input.index()](const Use& use) {
      return !is_same_index(use.index, index, host_.bounds);
    });
    input.has_one_index = true;
  }

  void hold(const Storage& storage) {
    const Node pointer = storage.view.data();
    const bool is_own = storage.is_written && host_.is_private(pointer, original_);
    const bool is_reused =
        !storage.is_inner && storage.uses.size() > 1 &&
        (storage.is_written ? storage.starts_with_store() : storage.uses[0].is_certain);
    if (is_row(storage) ? !is_short() || !(is_own || is_reused) : !storage.is_written) return;
    const int64_t count = is_row(storage) ? std::max<int64_t>(steps_.integer(), 1) * lanes_ : 1;
    const Node index = is_row(storage) ? cast(kInt32, step_) * lanes_ + lane_ : integer(0);
    const Buffer held = local_buffer(pointer.text(), count, storage.view.dtype());
    declarations_.push_back(allocate_buffer(held));
    body_ = redirected(body_, storage.uses, held, index);
    if (is_row(storage)) held_rows_.insert(held.data());
    if (is_own) {
      host_.release(pointer);
    } else if (!storage.is_written) {
      body_ = seq({over_columns(store(held, {index}, storage.uses[0].site)), body_});
    } else {
      const Node result = store(storage.view, {storage.index()}, load(held, {index}));
      if (is_row(storage)) {
        row_results_.push_back(over_columns(result));
      } else {
        results_.push_back(result);
      }
    }
  }

  Node along_row(Node loop_body) {
    Nodes before;
    Nodes after;
    for (std::vector<Storage> scalars = scalars_written_by(loop_body);
         const Storage& scalar : scalars) {
      const Fold fold = reduction_of(scalar).value();
      const Buffer share = local_buffer("share", 1, scalar.view.dtype());
      const Node part = load(share, {integer(0)});
      const Node total = load(scalar.view, {integer(0)});
      before.insert(before.end(), {allocate_buffer(share),
                                   store(share, {integer(0)}, fold.identity(share.dtype()))});
      after.insert(after.end(), {allreduce(fold, part, thread_),
                                 store(scalar.view, {integer(0)}, fold(total, part))});
      loop_body = substitute(loop_body, {{scalar.view, share}});
    }
    const DType dtype = step_.dtype();
    const Node run = var("run", dtype);
    const analysis::Bounds::Scope scope(host_.bounds);
    host_.bounds.bind_counter(run, integer(0, dtype), runs_);
    const Node each = substitute(loop_body, values_at({{column_, length_}}, run, lanes_, lane_));
    const Node step =
        seq({let(run, step_ * threads_ + cast(dtype, thread_)),
             if_then(binary<Lt>(run, runs_), in_vectors(each, lane_, lanes_, host_))});
    const Node loop =
        for_loop(step_, integer(0, dtype), steps_, step, is_short() ? "unroll" : "serial");
    return seq({seq(before), clone(loop), seq(after)});
  }

  Host& host_;
  Counters counters_;
  Node original_;
  Node body_;  // none if the loops differ
  Node length_;
  Node column_;

  int lanes_ = 1;
  int64_t threads_ = kRowBlockThreads;
  Node runs_;
  Node steps_;
  Node thread_ = var("thread");
  Node step_;
  Node lane_ = var("lane");
  NodeSet held_rows_;
  Nodes declarations_;
  Nodes row_results_;
  Nodes results_;
};

}  // namespace

Node row_length(const PerfectNest& nest, Host& host) { return Rows(nest, host).length(); }
Node map_rows(const PerfectNest& nest, Host& host) { return Rows(nest, host).kernel(); }

}  // namespace tenon::cuda_schedule
