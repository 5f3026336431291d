// Software pipelining. A marked loop allocates shared tiles, fills them, then uses them. Each tile
// becomes a ring of stages that is filled some iterations ahead, by asynchronous copies where those
// apply. One barrier remains in an iteration: it publishes the next stage, and frees the last.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/effects.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/gpu_card.hpp>
#include <tenon/draft/kinds/cuda.hpp>
#include <tenon/draft/rounding.hpp>
#include <tenon/draft/schedule_hints.hpp>
#include "cuda_schedule/single_writes.hpp"
#include "cuda_schedule/swizzle.hpp"

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kMostStages = 16;
constexpr int64_t kMostSlices = 16;
constexpr int64_t kStageAlignment = 32;  // what a wmma load may need

struct NotPipelined {
  std::string reason;
};

// A body that declares, then fills what it has allocated, then uses that.
struct Phases {
  Nodes declarations;
  Nodes producers;
  Nodes consumers;
  Nodes allocations;
};

// Sorts a body's statements into phases. A tile that cannot be filled ahead of the rest is left to
// the consumers, as their scratch.
class PhaseFinder {
 public:
  PhaseFinder(Node body, bool is_shared, Effects& effects)
      : body_(body), effects_(effects), all_(effects.of(body)) {
    for (const Node statement : body) {
      if (statement.is<Allocate>() && analysis::constant_bytes(statement) &&
          gpu::is_shared(analysis::scope_of(statement[0])) == is_shared &&
          is_written(statement[0])) {
        staged_.insert(statement[0]);
      }
    }
  }

  Phases find() {
    while (!staged_.empty()) {
      phases_ = {};
      late_.clear();
      is_behind_check_ = false;
      if (std::all_of(body_.begin(), body_.end(), [&](Node each) { return place(each); }))
        return phases_;
    }
    throw NotPipelined{reason_};
  }

 private:
  bool is_written(Node owner) { return (all_[owner] & kWrite) != 0; }

  // False if it turns a tile into scratch.
  bool place(Node statement) {
    const Effects::Touched touched = effects_.of(statement);
    Nodes filled;
    bool is_movable = !is_behind_check_ && !mentions(statement, late_);
    for (const auto& [owner, access] : touched) {
      const bool is_staged = staged_.contains(owner);
      if (is_staged && (access & kWrite) != 0) filled.push_back(owner);
      is_movable = is_movable && (is_staged ? access == kWrite : !is_written(owner));
    }
    if (!filled.empty()) return place_filling(statement, filled, is_movable);
    const bool is_tile = statement.is<Allocate>() && staged_.contains(statement[0]);
    if (is_tile) phases_.allocations.push_back(statement);
    if (is_tile || (statement.is<DeclBuffer, Let>() && is_movable &&
                    analysis::Bounds().purity(statement) != analysis::Purity::kEffects)) {
      phases_.declarations.push_back(statement);
      return true;
    }
    phases_.consumers.push_back(statement);
    if (statement.is<Allocate, AllocateConst, DeclBuffer, Let>()) late_.insert(statement[0]);
    is_behind_check_ =
        is_behind_check_ || contains(statement, [](Node node) { return node.is<Assert>(); });
    return true;
  }

  bool place_filling(Node statement, const Nodes& filled, bool is_movable) {
    const Effects::Touched used = effects_.of(seq(phases_.consumers));
    if (std::any_of(filled.begin(), filled.end(), [&](Node tile) { return used.contains(tile); })) {
      reason_ = "it must fill each tile before it uses it";
    } else if (!is_movable) {
      reason_ =
          "filling its tiles must write nothing else, read nothing that the loop writes, and "
          "follow no assertion";
    } else if (contains(statement, is_more_than_a_store)) {
      reason_ = "it must fill its tiles with plain stores";
    } else {
      phases_.producers.push_back(statement);
      return true;
    }
    for (const Node tile : filled) staged_.erase(tile);
    return false;
  }

  static bool is_more_than_a_store(Node node) {
    return node.is<StorageSync, Assert, Call, CallExtern>() ||
           (node.kind() >= TENON_CORE_KIND_COUNT && node.category() == "stmt" &&
            !node.is<kinds::cuda::Ldmatrix, kinds::cuda::LoadMatrix>());
  }

  Node body_;
  Effects& effects_;
  Effects::Touched all_;
  NodeSet staged_;
  std::string reason_ = "it fills no shared tile of constant size that is its own";
  Phases phases_;
  NodeSet late_;  // what the consumers bind
  bool is_behind_check_ = false;
};

Phases phases_of(Node body, bool is_shared, Effects& effects) {
  return PhaseFinder(body, is_shared, effects).find();
}

// A copy of the statements in which each allocation is the given storage, and the counter a value.
Node instance(const Phases& phases, Node statements, const Nodes& pointers, Node counter,
              Node value) {
  Substitution bindings;
  for (size_t index = 0; index < pointers.size(); ++index)
    bindings[phases.allocations[index]] =
        let(Allocate(phases.allocations[index]).data(), pointers[index]);
  return clone(
      seq({let(counter, value), substitute(seq(phases.declarations), bindings), statements}));
}

// Share `part` of `parts`: of an unrolled loop a range, and any other statement in the first.
Node share_of(const Nodes& statements, int64_t part, int64_t parts) {
  Nodes share;
  for (const Node statement : statements) {
    const For loop(statement);
    if (loop.mode().text() != "unroll" || !loop.start().is<Int>() || !loop.stop().is<Int>() ||
        !analysis::is_index_type(loop.var().dtype())) {
      if (part == 0) share.push_back(statement);
      continue;
    }
    const int64_t trips = loop.stop().integer() - loop.start().integer();
    const auto border = [&](int64_t at) { return loop.start() + ceil_div(trips * at, parts); };
    share.push_back(loop.with_operands({loop.var(), border(part), border(part + 1), loop.body()}));
  }
  return seq(share);
}

class Pipeline {
 public:
  // Without asynchronous copies, the same ring is filled by plain stores.
  Pipeline(For loop, int64_t stages, bool has_async_copies, Effects& effects,
           analysis::Bounds& bounds)
      : loop_(loop),
        stages_(stages),
        has_async_copies_(has_async_copies),
        effects_(effects),
        bounds_(bounds) {
    if (contains(loop.body(), [](Node node) {
          return node.is<Return>() || node.is<kinds::cuda::CommitGroup>() ||
                 node.is<kinds::cuda::WaitGroup>();
        })) {
      throw NotPipelined{"it returns, or has groups of copies of its own"};
    }
    Node body = loop.body();
    for (const Node tile : phases_of(body, true, effects).allocations) {
      if (option("swizzle").integer() != 0) body = swizzled(body, Allocate(tile), bounds);
    }
    tiles_ = phases_of(body, true, effects);
    if (has_async_copies) {
      const NodeSet written_once = tiles_written_once(loop.body(), effects, bounds);
      for (Node& producer : tiles_.producers) producer = with_async_copies(producer, written_once);
    }
    for (const Node tile : tiles_.allocations) {
      const DType element = tile[0].type()[0].dtype();
      const int64_t bytes = round_up(analysis::constant_bytes(tile).value_or(0), kStageAlignment);
      rings_.push_back(buffer(fmt::format("{}_stages", tile[0].text()),
                              integer_list({stages * ceil_div(bytes, element.bytes())}), element,
                              analysis::scope_of(tile[0])));
    }
  }

  // What the rings take beyond one stage each.
  [[nodiscard]] int64_t added_bytes() const {
    int64_t bytes = 0;
    for (const Buffer ring : rings_) bytes += analysis::constant_bytes(ring).value_or(0);
    return bytes - bytes / stages_;
  }

  Node build() {
    Nodes statements;
    for (const Buffer ring : rings_) statements.push_back(allocate_buffer(ring));
    for (int64_t ahead = 0; ahead < stages_ - 1; ++ahead)
      statements.insert(statements.end(), {produce(number(ahead), true, 0, 1), commit()});
    Node steps = with_two_sets_of_registers();
    if (!steps) {
      steps = repeat([&](Node step, bool may_end) {
        return seq({publish(stages_ - 2), produce(step + (stages_ - 1), may_end, 0, 1), commit(),
                    at_step(step, seq(tiles_.consumers))});
      });
    }
    return seq({seq(statements), steps, publish(0)});
  }

 private:
  // Steps are counted past both ends of the loop, where a narrow or unsigned counter would wrap.
  [[nodiscard]] DType step_type() const { return loop_.var().dtype() == kInt32 ? kInt32 : kInt64; }
  [[nodiscard]] Node number(int64_t value) const { return integer(value, step_type()); }
  [[nodiscard]] Node start() const { return cast(step_type(), loop_.start()); }
  [[nodiscard]] Node trips() const { return cast(step_type(), loop_.stop()) - start(); }

  // Whole turns of the ring are unrolled, so that each stage has a constant address and nothing is
  // tested. The last steps, which may look past the end, have a loop of their own.
  [[nodiscard]] Node repeat(const std::function<Node(Node, bool)>& iteration) const {
    const Node turns = quotient(binary<Max>(trips() - (stages_ - 1), 0), stages_);
    const Node turn = var("turn", turns.dtype());
    const Node step = var("last_step", turns.dtype());
    Nodes steady;
    for (int64_t stage = 0; stage < stages_; ++stage)
      steady.push_back(iteration(turn * stages_ + stage, false));
    return seq({for_loop(turn, number(0), turns, seq(steady)),
                for_loop(step, turns * stages_, trips(), iteration(step, true))});
  }

  [[nodiscard]] Node commit() const {
    return has_async_copies_ ? make(find_kind("cuda.commit_group")) : seq();
  }

  [[nodiscard]] Node publish(int64_t groups_left) const {
    const Node barrier = make(StorageSync::kKind, {str("shared.dyn")});
    if (!has_async_copies_) return barrier;
    return seq({make(find_kind("cuda.wait_group"), {integer(groups_left)}), barrier});
  }

  [[nodiscard]] Node at_step(Node step, Node statements) const {
    Nodes pointers;
    for (const Buffer ring : rings_)
      pointers.push_back(address_of(
          ring, {cast(kInt32, modulo(step, stages_)) * (ring.shape()[0].integer() / stages_)}));
    return instance(tiles_, statements, pointers, loop_.var(),
                    cast(loop_.var().dtype(), start() + step));
  }

  [[nodiscard]] Node if_it_runs(Node step, bool may_end, Node statements) const {
    const Node work = at_step(step, statements);
    return may_end ? if_then(binary<Lt>(step, trips()), work) : work;
  }

  [[nodiscard]] Node produce(Node step, bool may_end, int64_t part, int64_t parts) const {
    return if_it_runs(step, may_end, share_of(tiles_.producers, part, parts));
  }

  Node with_async_copies(Node producer, const NodeSet& tiles) {
    visit(seq({seq(tiles_.declarations), producer}), [&](Node node) {
      if (node.is<For, Let>()) bounds_.enter(node);
    });
    return rewrite(producer, [&](Node node) {
      const Node copy =
          node.is<Store>() && tiles.contains(data_of(node)) ? as_copy(Store(node)) : Node();
      return copy ? copy : node;
    });
  }

  // The address of an access that is one aligned run in storage of its own; else none.
  Node start_of(Node access) {
    const Buffer view(access[0]);
    const Node index = access[access.size() - 1];
    const int lanes = index.dtype().lanes;
    if (!analysis::is_flat(view) || effects_.owners(view) != Nodes{view.data()} ||
        (lanes > 1 && Ramp(index).stride().constant() != 1)) {
      return {};
    }
    Node first = lanes > 1 ? index[0] : index;
    // In 64 bits, constant terms fold into the instruction and the others leave the loop.
    if (!gpu::is_shared(analysis::scope_of(view.data())))
      first = analysis::to_expression(bounds_.exact(first), kInt64);
    return is_multiple(first, lanes, bounds_) ? address_of(view, {first}) : Node();
  }

  Node as_copy(Store node) {
    Node value = node.value();
    Node is_valid;
    if (const IfThenElse choice{value}) {
      const Node other = choice.b().is<Broadcast>() ? choice.b()[0] : choice.b();
      if (other != integer(0, other.dtype())) return {};
      is_valid = choice.condition();
      value = choice.a();
    }
    const int64_t bytes = value.dtype().bytes();
    if (!value.is<Load>() || !analysis::scope_of(data_of(value)).starts_with("global") ||
        (bytes != 4 && bytes != 8 && bytes != kVectorBytes)) {
      return {};
    }
    // The address is computed even where the copy is not valid.
    const Node index = value[value.size() - 1];
    if (is_valid &&
        (bounds_.purity(index) != analysis::Purity::kPure || may_divide_by_zero(index, bounds_))) {
      return {};
    }
    const Node to = start_of(node);
    const Node from = start_of(value);
    if (!to || !from) return {};
    return make(find_kind("cuda.cp_async"), {data_type(node.buffer().dtype()), to, integer(0), from,
                                             integer(0), integer(bytes), is_valid});
  }

  // If the tiles are used by one unrolled loop that loads registers and then computes on them, each
  // slice loads the next one's registers first. The barrier then stands ahead of the last slice's
  // work, and the copies are spread over the others. None if the loop has another form.
  Node with_two_sets_of_registers() {
    const For inner(tiles_.consumers.size() == 1 ? tiles_.consumers[0] : Node());
    const int64_t slices = inner.stop().constant().value_or(0);
    if (inner.mode().text() != "unroll" || inner.start().constant() != 0 || slices < 2 ||
        slices % 2 != 0 || slices > kMostSlices) {
      return {};
    }
    Phases registers;
    try {
      registers = phases_of(inner.body(), false, effects_);
    } catch (const NotPipelined&) {
      return {};
    }
    const Effects::Touched computed =
        effects_.of(seq({seq(registers.declarations), seq(registers.consumers)}));
    for (const Node tile : tiles_.allocations) {
      if (computed.contains(tile[0])) return {};
    }
    Nodes statements;
    std::array<Nodes, 2> sets;
    for (Nodes& set : sets) {
      for (const Node allocation : registers.allocations)
        set.push_back(statements.emplace_back(clone(allocation))[0]);
    }
    const auto in_slice = [&](int64_t slice, const Nodes& work) {
      return instance(registers, seq(work), sets[slice % 2], inner.var(),
                      integer(slice, inner.var().dtype()));
    };
    const Node first_loads = in_slice(0, registers.producers);
    const Node steps = repeat([&](Node step, bool may_end) {
      Nodes body;
      for (int64_t slice = 0; slice < slices; ++slice) {
        if (slice + 1 < slices) {
          body.push_back(at_step(step, in_slice(slice + 1, registers.producers)));
          body.push_back(produce(step + (stages_ - 1), may_end, slice, slices - 1));
        } else {
          body.insert(body.end(),
                      {commit(), publish(stages_ - 2), if_it_runs(step + 1, may_end, first_loads)});
        }
        body.push_back(at_step(step, in_slice(slice, registers.consumers)));
      }
      return seq(body);
    });
    return seq(
        {seq(statements), publish(stages_ - 2), if_it_runs(number(0), true, first_loads), steps});
  }

  For loop_;
  int64_t stages_;
  bool has_async_copies_;
  Effects& effects_;
  analysis::Bounds& bounds_;
  Phases tiles_;
  std::vector<Buffer> rings_;
};

class MarkedLoops {
 public:
  MarkedLoops(Node module, Func function)
      : effects_(module), bounds_(function), card_(gpu::card_of(module).value_or(gpu::Card())) {}

  Node within(Node node, bool is_together) {
    if (node.is<Buffer>() || node.category() == "expr") return node;
    const At at(node.location());
    if (node.is<For, Let, LaunchThread>()) bounds_.enter(node);
    if (node.is<LaunchThread>()) {
      is_together = true;
      if (node.attr("thread").text().starts_with("threadIdx")) varying_.insert(node[0]);
    } else if (node.is<For, Let, If, While>() && varies(node)) {
      is_together = is_together && node.is<Let>();
      if (node.is<For, Let>()) varying_.insert(node[0]);
    }
    node = map_operands(node, [&](Node part) { return within(part, is_together); });
    if (node.is<Allocate>() && gpu::is_shared(analysis::scope_of(node[0])))
      shared_bytes_[node[0]] = analysis::constant_bytes(node).value_or(0);
    return hints::asks_for_stages(For(node)) ? pipelined(For(node), is_together) : node;
  }

 private:
  Node pipelined(For loop, bool is_together) {
    const Node given = loop.annotations().attr(hints::kStages);
    if (given && (given.constant() < 2 || given.constant() > kMostStages))
      throw Error(fmt::format("{} must be a number from 2 to {}", hints::kStages, kMostStages));
    try {
      if (!is_together)
        throw NotPipelined{"the threads of a block are not known to run it together"};
      effects_.note_aliases(loop);
      Pipeline pipeline(loop, given ? given.integer() : hinted_stages(loop),
                        card_.arch >= gpu::kAmpere, effects_, bounds_);
      if (!given && shared_bytes_in(loop) + pipeline.added_bytes() > card_.shared_bytes)
        throw NotPipelined{"its stages would take more shared memory than the card has"};
      return pipeline.build();
    } catch (const NotPipelined& refusal) {
      (given ? warn : remark)(loop.location(), "this loop is not pipelined: " + refusal.reason);
      return loop;
    }
  }

  // TVM gives each statement a stage. A ring of as many fills its tiles as far ahead.
  int64_t hinted_stages(For loop) {
    int64_t last = 0;
    for (const Node stage : loop.annotations().attr(hints::kStatementStages))
      last = std::max(last, stage.constant().value_or(0));
    if (last < 1 || last >= kMostStages)
      throw NotPipelined{fmt::format("it must have 2 to {} stages", kMostStages)};
    if (bounds_.difference(loop.stop(), loop.start()).hi < 2) throw NotPipelined{"it runs once"};
    return last + 1;
  }

  int64_t shared_bytes_in(For loop) {
    int64_t bytes = 0;
    for (const auto& [owner, access] : effects_.of(loop)) bytes += shared_bytes_[owner];
    return bytes;
  }

  bool varies(Node statement) {
    return std::any_of(statement.begin(), statement.end(), [&](Node part) {
      return !part.is<Seq>() &&
             (mentions(part, varying_) || bounds_.purity(part) != analysis::Purity::kPure);
    });
  }

  Effects effects_;
  analysis::Bounds bounds_;
  gpu::Card card_;
  NodeSet varying_;
  std::unordered_map<Node, int64_t> shared_bytes_;  // of each allocation so far
};

}  // namespace

Node pipeline_stages(Node module) {
  return map_operands(module, [&](Node function) {
    if (!function.is<Func>()) return function;
    return function.with_operand(Func::Slot::body,
                                 MarkedLoops(module, Func(function)).within(function[1], false));
  });
}

}  // namespace tenon::cuda_schedule
