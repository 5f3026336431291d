// Takes a func apart into loop nests, so that a collective can fall between any two. An `init`
// becomes a nest of its own, and so do the statements under loops whose iterations are independent.
#include "device_mesh/plan/stages.hpp"

#include <fmt/core.h>
#include <tenon/draft/collectives.h>

#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/module.hpp>
#include <unordered_set>

namespace tenon::device_mesh {
namespace {

// Why a func must be called as it is.
struct Obstacle {
  TenonLocation where;
  std::string cause;
};

bool is_pure(Node value) { return analysis::Bounds().purity(value) == analysis::Purity::kPure; }

Node folded(Node value) {
  analysis::Bounds bounds;
  return value.is<Int>() ? value : analysis::simplify(value, bounds);
}

// Accesses are to be read in terms of the loops, and stated regions would speak of whole buffers.
Node without_axes(Node tree) {
  return rewrite(tree, [](Node node) {
    const Block block(node);
    if (!block) return node;
    Substitution values;
    for (const Node axis : block.axes()) {
      if (is_pure(Axis(axis).value())) values[axis[0]] = substitute(Axis(axis).value(), values);
    }
    const auto inlined = [&](Node part) { return substitute(part, values); };
    return node.with_operands({block.axes(),
                               inlined(block.where()),
                               inlined(block.decls()),
                               {},
                               {},
                               inlined(block.init()),
                               inlined(block.body())});
  });
}

// Whether the indices tell all of these loops' counters.
bool is_injective(const Nodes& indices, const std::vector<Loop>& loops) {
  analysis::Bounds bounds = bounds_of(loops);
  std::unordered_set<Node> unknown;
  for (const Loop& loop : loops) unknown.insert(loop.counter);
  for (size_t round = 0; round < loops.size(); ++round) {
    for (const Node index : indices) {
      analysis::Affine form = bounds.exact(index);
      std::erase_if(form.terms, [&](const auto& term) {
        return term.atom.template is<Var>() && !unknown.contains(term.atom);
      });
      for (const analysis::Term& term : form.terms) {
        const analysis::Interval rest = bounds.range(form.plus({{term}, 0}, -1));
        if (rest.hi - rest.lo < analysis::magnitude(term.factor)) unknown.erase(term.atom);
      }
    }
  }
  return std::none_of(loops.begin(), loops.end(), [&](const Loop& loop) {
    return loop.may_repeat() && unknown.contains(loop.counter);
  });
}

// Whether the block's reduce axes are all at their starts in these loops' first iteration alone.
bool starts_once(Block block, const std::vector<Loop>& loops) {
  analysis::Bounds bounds = bounds_of(loops);
  std::unordered_set<Node> waiting;
  for (const Loop& loop : loops) waiting.insert(loop.counter);
  const std::unordered_set<Node> counters = waiting;
  for (const Node each : block.axes()) {
    const Axis axis(each);
    if (axis.role().text() != "reduce") continue;
    const analysis::Affine form = bounds.exact(axis.value());
    for (const analysis::Term& term : form.terms) {
      if (term.factor < 0 || !counters.contains(term.atom)) return false;
      waiting.erase(term.atom);
    }
    if (!axis.start().is<Int>() || bounds.range(form).lo != axis.start().integer()) return false;
  }
  return std::none_of(loops.begin(), loops.end(), [&](const Loop& loop) {
    return loop.may_repeat() && waiting.contains(loop.counter);
  });
}

bool may_repeat(Node start_value, const Reduction& reduction) {
  // Devices that take turns go on from each other's results, and must not start again.
  if (!start_value.is<Int, Float>() || reduction.forgets_at_nan) return false;
  const int32_t operation = reduction.operation;
  const double value =
      start_value.is<Int>() ? static_cast<double>(start_value.integer()) : start_value.real();
  return operation >= TENON_REDUCE_MIN || value == (operation == TENON_REDUCE_SUM ? 0 : 1);
}

class Stager {
 public:
  Stager(Func function, const Nodes& shapes, size_t input_count, const Nodes& scalars,
         const Symbols& of_graph)
      : name_(function.text()), input_count_(input_count), symbols_(of_graph) {
    const Nodes params = function.params().operands();
    Substitution symbols;
    for (size_t index = 0; index < scalars.size(); ++index) {
      const Node param = params[shapes.size() + index];
      symbols[param] = cast(param.dtype(), scalars[index]);
    }
    for (size_t index = 0; index < shapes.size(); ++index) {
      for (size_t dim = 0; dim < shapes[index].size(); ++dim) {
        const Node extent = shape_of(params[index])[dim];
        if (extent.is<Var>()) symbols.emplace(extent, cast(extent.dtype(), shapes[index][dim]));
      }
    }
    Node whole = list({function.params(), without_axes(function.body())});
    if (!symbols.empty()) {
      whole = rewrite(substitute(whole, symbols), [](Node node) {
        const bool is_constant =
            node.size() > 0 && node.category() == "expr" && node.dtype().is_integer() &&
            std::all_of(node.begin(), node.end(), [](Node part) { return part.is<Int>(); });
        return is_constant && is_pure(node) ? folded(node) : node;
      });
    }
    for (size_t index = 0; index < shapes.size(); ++index) {
      add_buffer(whole[0][index]);
      if (are_always_equal(shape_of(whole[0][index]), shapes[index])) continue;
      throw Obstacle{function.location(),
                     fmt::format("'{}' has another shape than its tensor", params[index].text())};
    }
    add_statements(whole[1]);
  }

  Stages result;

 private:
  void add_buffer(Node node) {
    const Buffer view(node);
    const Node shape = view.shape();
    if (!view || view.strides() || view.elem_offset() || view.dtype().lanes != 1 ||
        !std::ranges::all_of(
            shape, [&](Node extent) { return extent.is<Int>() || symbols_.varies(extent); }) ||
        !storage_.insert(view.data()).second) {
      throw Obstacle{node.location(),
                     fmt::format("'{}' is not a plain buffer of a known shape", node.text())};
    }
    result.buffers.push_back(view);
  }

  void add_statements(Node statements) {
    for (size_t index = 0; index < statements.size(); ++index) {
      const Node statement = statements[index];
      if (const Block root{statement};
          root && root.axes().size() == 0 && !root.where() && !root.init()) {
        add_statements(seq({seq(root.decls().operands()), root.body()}));
      } else if (statement.is<Let>() && !statement[0].dtype().is_handle() &&
                 is_pure(statement[1])) {
        return add_statements(
            substitute(seq(statements.operands(index + 1)), {{statement[0], statement[1]}}));
      } else if (statement.is<Assert>() && symbols_.is_formula(statement[0])) {
        result.checks.push_back(statement);
      } else if (statement.is<Allocate>()) {
        allocated_.insert(statement[0]);
      } else if (statement.is<DeclBuffer>() && allocated_.contains(data_of(statement))) {
        add_buffer(statement[0]);
      } else if (statement.is<AllocateConst>() ||
                 (statement.is<DeclBuffer>() && mentions(list(constants_), data_of(statement)))) {
        constants_.push_back(statement);
      } else if (statement.is<Let, DeclBuffer, MatchBuffer>()) {
        throw Obstacle{statement.location(), "its loop nests share this binding"};
      } else {
        check_uses(statement);
        add_nest({}, seq({statement}));
      }
    }
  }

  void check_uses(Node node) const {
    const At at(node.location());
    if (node.is<Return>()) throw Obstacle{node.location(), "it may return early"};
    if (storage_.contains(node) || allocated_.contains(node)) {
      throw Obstacle{current_location(),
                     fmt::format("'{}' is used other than one element at a time", node.text())};
    }
    const auto found = std::find(result.buffers.begin(), result.buffers.end(), node[0]);
    const bool is_element = node.is<Load, Store>() && found != result.buffers.end() &&
                            (node.is<Load>() ? node : node[1]).dtype().lanes == 1;
    if (node.is<Store>() && static_cast<size_t>(found - result.buffers.begin()) < input_count_) {
      throw Error(fmt::format("'{}' writes '{}', which call_tir hands it as an input", name_,
                              node[0].text()));
    }
    for (const Node operand : node.operands(is_element ? 1 : 0)) check_uses(operand);
  }

  // A counter that a store takes apart as `v // m` and `v % m` becomes two.
  static void unfuse(std::vector<Loop>& loops, Node& body) {
    for (size_t index = 0; index < loops.size(); ++index) {
      const Loop loop = loops[index];
      if (loop.formula) continue;
      int64_t factor = 1;
      visit(body, [&](Node node) {
        for (const Node subscript : Store(node).indices()) {
          visit(subscript, [&](Node part) {
            if (part.is<FloorDiv, FloorMod, Div, Mod>() && part[0] == loop.counter &&
                part[1].is<Int>() && part[1].integer() < loop.range.stop) {
              factor = std::max(factor, part[1].integer());
            }
          });
        }
      });
      if (factor == 1 || loop.range.start != 0 || loop.range.stop % factor != 0) continue;
      loops[index] = {Draft(loop.counter).make(), {0, loop.range.stop / factor}};
      loops.insert(loops.begin() + static_cast<ptrdiff_t>(index) + 1,
                   {Draft(loop.counter).make(), {0, factor}});
      analysis::Bounds bounds = bounds_of(loops);
      const Node fused = loops[index].counter * factor + loops[index + 1].counter;
      body = rewrite(substitute(body, {{loop.counter, fused}}), [&](Node node) {
        const bool divides = node.is<FloorDiv, FloorMod, Div, Mod>() && node.dtype().is_integer();
        return divides && mentions(node, fused) ? analysis::simplify(node, bounds) : node;
      });
    }
  }

  // A block's statements without the block, if nothing needs it.
  static Node unwrapped(Block block, Node statements) {
    for (const Node axis : block.axes()) {
      if (mentions(statements, axis[0])) return {};
    }
    if (block.decls().size() != 0) return {};
    return block.where() ? seq({if_then(block.where(), statements)}) : statements;
  }

  // Runs the block's `init` ahead of all of its updates, where that is the same.
  bool hoist_init(Block block, Stage& stage) {
    const Node updates = unwrapped(block, block.body());
    const Node init = unwrapped(block, block.init());
    const std::optional<Reduction> reduction = reduction_in(updates);
    const Store first = only_store(init);
    if (!reduction || !first || first.buffer() != reduction->update.store.buffer() ||
        !equal(list(first.indices()), list(reduction->update.store.indices()))) {
      return false;
    }
    std::vector<Loop> spatial;
    std::vector<Loop> reducing;
    Substitution starts;
    for (const Loop& loop : stage.loops) {
      const bool is_spatial = mentions(list(first.indices()), loop.counter);
      (is_spatial ? spatial : reducing).push_back(loop);
      if (!is_spatial) starts[loop.counter] = integer(loop.range.start, loop.counter.dtype());
    }
    // A loop that turns out to be empty leaves the earlier contents.
    if (written_.contains(first.buffer()) &&
        std::ranges::any_of(reducing, [](const Loop& loop) { return bool(loop.formula); })) {
      return false;
    }
    // A guard must not let an update through and hold its `init` back.
    analysis::Bounds bounds = bounds_of(stage.loops);
    if (!holds_earlier(block.where(), starts, bounds)) return false;
    if (block.init()[0] != first || mentions(first.value(), first.buffer()) ||
        !is_injective(first.indices(), spatial) || !starts_once(block, reducing)) {
      return false;
    }
    if (!written_.contains(first.buffer()) && may_repeat(first.value(), *reduction)) {
      stage.start_value = first.value();
    } else {
      add_nest(spatial, substitute(init, starts));
    }
    stage.body = updates;
    return true;
  }

  // Whether a guard that holds would also hold with the counters at their starts.
  static bool holds_earlier(Node guard, const Substitution& starts, analysis::Bounds& bounds) {
    if (guard.is<And>()) {
      return holds_earlier(guard[0], starts, bounds) && holds_earlier(guard[1], starts, bounds);
    }
    const Node earlier = substitute(guard, starts);
    return earlier == guard || (guard.is<Lt, Le>() && earlier[1] == guard[1] &&
                                bounds.difference(earlier[0], guard[0]).hi <= 0);
  }

  static bool may_distribute(const Stage& stage) {
    const Node body = stage.body;
    return body.size() > 1 &&
           std::any_of(body.begin(), body.end(), [](Node each) { return each.is<For>(); }) &&
           std::all_of(body.begin(), body.end(),
                       [](Node each) { return each.is<For, Store, Block, If>(); }) &&
           std::all_of(stage.splits.begin(), stage.splits.end(),
                       [](const Split& split) { return split.is_allowed; });
  }

  // Bindings and checks ahead of a loop go into it, so that the nest is perfect and that loop can
  // be split: a row that is picked by an index from data, for one. None if that is not the same.
  static Node with_prologue_sunk(Node body) {
    const For loop(body[body.size() - 1]);
    if (!is_plain(loop)) return {};
    Nodes statements = body.operands();
    statements.pop_back();
    const Node prologue = list(statements);
    const auto is_scalar = [](Node each) {
      return each.is<Assert>() || (each.is<Let>() && !each[0].dtype().is_handle());
    };
    const auto interferes = [&](Node each) {
      return each.is<Call, CallExtern>() || (each.is<Store>() && mentions(prologue, each[0]));
    };
    if (!std::ranges::all_of(statements, is_scalar) || contains(body, interferes)) return {};
    statements.push_back(loop.body());
    return seq({loop.with_operand(For::Slot::body, seq(statements))});
  }

  static bool is_plain(For loop) {
    return loop && loop.mode().text() != "thread_binding" && loop.start().is<Int>() &&
           loop.stop().is<Int>() && loop.start().integer() < loop.stop().integer() &&
           analysis::is_index_type(loop.var().dtype());
  }

  [[nodiscard]] bool is_symbolic(For loop) const {
    return loop && loop.mode().text() != "thread_binding" && loop.start().constant() == 0 &&
           symbols_.varies(loop.stop()) && analysis::is_index_type(loop.var().dtype());
  }

  void add_nest(std::vector<Loop> loops, Node body) {
    Stage stage;
    stage.name = name_;
    stage.location = body[0].location();
    stage.constants = constants_;
    while (body.size() > 0) {
      if (body.size() > 1) {
        const Node sunk = with_prologue_sunk(body);
        if (!sunk) break;
        body = sunk;
      }
      const For loop(body[0]);
      const Block block(body[0]);
      if (is_plain(loop)) {
        loops.push_back({loop.var(), {loop.start().integer(), loop.stop().integer()}});
        body = loop.body();
      } else if (is_symbolic(loop)) {
        loops.push_back({loop.var(), {0, symbols_.typical(loop.stop())}, loop.stop()});
        body = loop.body();
      } else if (block && !block.init() && unwrapped(block, block.body())) {
        body = unwrapped(block, block.body());
      } else {
        break;
      }
    }
    unfuse(loops, body);
    stage.loops = loops;
    stage.body = body;
    if (const Block block{body[0]}; block.init() && body.size() == 1) hoist_init(block, stage);
    derive_rules(stage, result.buffers);
    if (may_distribute(stage)) {
      for (const Node statement : body) add_nest(loops, seq({statement}));
      return;
    }
    // A stage with no operands is never run.
    if (stage.operands.empty() && contains(body, [](Node node) { return node.is<Assert>(); }))
      throw Obstacle{stage.location, "this check is about none of its tensors"};
    for (const Operand& operand : stage.operands) {
      if (operand.is_written) written_.insert(operand.buffer);
    }
    result.stages.push_back(std::move(stage));
  }

  std::string name_;
  size_t input_count_;
  const Symbols& symbols_;
  Nodes constants_;
  std::unordered_set<Node> allocated_;
  std::unordered_set<Node> storage_;
  std::unordered_set<Node> written_;
};

}  // namespace

analysis::Bounds bounds_of(const std::vector<Loop>& loops) {
  analysis::Bounds bounds;
  for (const auto& [counter, range, formula] : loops) {
    bounds.bind_counter(counter, integer(range.start, counter.dtype()),
                        formula ? formula : integer(range.stop, counter.dtype()));
  }
  return bounds;
}

Stages as_one_stage(Func function, size_t tensor_count, size_t input_count, const Nodes& scalars) {
  Stages whole{function.params().operands(), {Stage()}};
  Stage& stage = whole.stages[0];
  stage.name = function.text();
  stage.location = function.location();
  stage.callee = function;
  for (size_t index = 0; index < scalars.size(); ++index) {
    stage.scalars.push_back(cast(whole.buffers[tensor_count + index].dtype(), scalars[index]));
  }
  whole.buffers.resize(tensor_count);
  for (size_t index = 0; index < tensor_count; ++index) {
    stage.operands.push_back({whole.buffers[index], index >= input_count, {}, {}});
  }
  return whole;
}

Stages stages_of(Func function, const Nodes& shapes, size_t input_count, const Nodes& scalars,
                 const Symbols& symbols) {
  try {
    return Stager(function, shapes, input_count, scalars, symbols).result;
  } catch (const Obstacle& obstacle) {
    Stages whole = as_one_stage(function, shapes.size(), input_count, scalars);
    whole.stages[0].location = obstacle.where;
    whole.stages[0].obstacles = {
        fmt::format("'{}' is replicated: {}", function.text(), obstacle.cause)};
    return whole;
  }
}

}  // namespace tenon::device_mesh
