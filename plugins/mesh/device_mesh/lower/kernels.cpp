#include "device_mesh/lower/kernels.hpp"

#include <fmt/core.h>

#include <set>
#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/builder.hpp>
#include <tenon/draft/function_names.hpp>
#include <tenon/draft/nests.hpp>
#include <tenon/module.hpp>

#include "device_mesh/lower/geometry.hpp"

namespace tenon::device_mesh {
namespace {

using builder::wide;

struct Kernel {
  Node function;
  Nodes views;  // what it is handed, over the variables below and the symbols
  Nodes scalars;
  Nodes variables;
  Nodes values;  // of those
};

// Finds a step's case by halving. The cases are those from `first` on.
Node dispatch(std::span<const Node> cases, Node step, int64_t first) {
  if (cases.size() <= 1) return seq({cases.begin(), cases.end()});
  const int64_t half = std::ssize(cases) / 2;
  return seq({if_then(binary<Lt>(step, first + half), dispatch(cases.first(half), step, first),
                      dispatch(cases.subspan(half), step, first + half))});
}

// The index in 64 bits, so that a shard's origin can cancel against its loop's.
Node widened(Node index) {
  if (!analysis::is_index_type(index.dtype())) return cast(kInt64, index);
  if (index.is<Add, Sub, Mul>()) return make(index.kind(), {widened(index[0]), widened(index[1])});
  return index.is<Cast>() && analysis::is_index_type(index[0].dtype()) ? widened(index[0])
                                                                       : cast(kInt64, index);
}

Node filled(Buffer view, Node value) {
  analysis::Counters counters;
  Nodes indices;
  for (const Node extent : view.shape())
    counters.push_back({indices.emplace_back(var("i", kInt64)), extent});
  return analysis::PerfectNest{counters, seq({store(view, indices, value)})}.as_loops();
}

// For each of a kernel's counters, the most iterations that any device runs.
using LoopLengths = std::unordered_map<Node, int64_t>;

// Devices share one func, whose extents may be parameters, so the pass is told how large they get.
Node with_products_tiled(Node function, const LoopLengths& lengths, Target target) {
  const Node annotated = rewrite(function, [&](Node node) {
    const auto length = lengths.find(For(node).var());
    if (length == lengths.end()) return node;
    return node.with_attr("annotations", map({{"most_iterations", integer(length->second)}}));
  });
  const Node alone = with_global_infos(make(Module::kKind, {annotated}), "targets", {target});
  const Node tiled = run_passes({"tile-products"}, alone)[0];
  return tiled == annotated ? function : tiled;
}

class ProgramWriter {
 public:
  ProgramWriter(Node module, const Dataflow& flow) : module_(module), flow_(flow), names_(module) {}

  Node write(const Plan& plan, const Scheduled& scheduled) {
    const Schedule& schedule = scheduled.schedule;
    const Node step_number = var("step", kInt64);
    Nodes numbers{wide(0), step_number, position_};
    for (const Node symbol : flow_.symbols.variables())
      symbols_[symbol] = numbers.emplace_back(Draft(symbol).make());
    Nodes params{buffer("numbers", list(numbers), kUInt8)};
    std::vector<int64_t> outputs;
    for (const Slot& slot : schedule.slots) {
      if (slot.is_written) outputs.push_back(std::ssize(params));
      params.push_back(slots_.emplace_back(
          buffer(slot.is_written ? "written" : "read", list({var("length", kInt64)}), slot.dtype)));
    }
    Nodes cases;
    for (size_t index = 0; index < schedule.steps.size(); ++index) {
      const Step& step = schedule.steps[index];
      if (step.type != Step::Type::kCompute) continue;
      const Operation& operation = flow_.operations[scheduled.operations[index]];
      const Choice& choice = plan.choices[scheduled.operations[index]];
      const At at(operation.location);
      // The steps were numbered in this order.
      cases.push_back(
          call_of(kernel_for(operation, choice, step.number_in_turn.has_value()), step));
      if (step.number_in_turn) cases.push_back(call_of(kernel_for(operation, choice, false), step));
    }
    functions_.push_back(make(Func::kKind, {list(params), dispatch(cases, step_number, 0)},
                              {{"entry", boolean(true)}, {"outputs", integer_list(outputs)}}, {},
                              entry_of(module_).text()));
    return with_global_infos(module_.with_operands(functions_), kScheduleKey,
                             {write_schedule(schedule, flow_.layouts)});
  }

 private:
  [[nodiscard]] Node call_of(const Kernel& kernel, const Step& step) const {
    Nodes statements;
    Substitution values = symbols_;
    for (size_t each = 0; each < kernel.variables.size(); ++each) {
      const Node value = values[kernel.variables[each]] = Draft(kernel.variables[each]).make();
      statements.push_back(let(value, substitute(kernel.values[each], symbols_)));
    }
    Nodes call{global(kernel.function.text())};
    for (const size_t number : step.slots) {
      const Buffer slot(slots_[number]);
      const Node view = kernel.views[call.size() - 1];
      call.push_back(
          buffer_over(slot.data(), view.text(), substitute(shape_of(view), values), slot.dtype()));
      statements.push_back(decl_buffer(call.back()));
    }
    for (const Node scalar : kernel.scalars) call.push_back(substitute(scalar, values));
    statements.push_back(evaluate(make(Call::kKind, call, {}, data_type(kernel.function.dtype()))));
    return seq(statements);
  }

  // Keeps the funcs of the module that this code calls.
  void keep_callees(Node code) {
    visit(code, [&](Node node) {
      if (!node.is<Global>() || !kept_.insert(node.text()).second) return;
      const Node callee = find_function(module_, node.text());
      functions_.push_back(callee);
      keep_callees(callee);
    });
  }

  const Kernel& kernel_for(const Operation& operation, const Choice& choice, bool keeps_nan) {
    const auto [known, is_new] =
        kernels_.try_emplace({operation.stage, choice.picks, choice.layouts, keeps_nan});
    Kernel& kernel = known->second;
    if (!is_new) return kernel;
    const Stage& stage = *operation.stage;
    const Mesh& mesh = flow_.layouts.meshes()[*operation.mesh];
    Geometry geometry(mesh, position_);
    std::vector<Nodes> origins;
    for (const Port& port : operation.ports) {
      const size_t index = kernel.views.size();
      const Tensor& tensor = flow_.tensors[port.writes ? *port.writes : *port.reads];
      Nodes extents;
      Nodes& origin = origins.emplace_back();
      for (size_t dim = operation.hides_first_dim ? 1 : 0; dim < tensor.shape.size(); ++dim) {
        const Geometry::Part part =
            geometry.part(tensor, flow_.layouts, choice.layouts[index], dim);
        origin.push_back(part.start);
        extents.push_back(part.count);
      }
      const Node whole = stage.operands[index].buffer;
      kernel.views.push_back(buffer(whole.text(), list(extents), whole.dtype()));
    }
    if (stage.callee) {
      check_fit(stage, kernel.views);
      kernel.function = stage.callee;
      kernel.scalars = stage.scalars;
      keep_callees(global(stage.callee.text()));
    } else {
      LoopLengths lengths;
      const Node body =
          local_body(stage, choice, mesh, kernel.views, origins, geometry, lengths, keeps_nan);
      kernel.scalars = geometry.variables;
      for (const Node symbol : flow_.symbols.variables()) kernel.scalars.push_back(symbol);
      kernel.function = shard_function(stage.name, kernel, body);
      const Target target = target_of(module_, Node());
      if (target && stage.reduction && analysis::product_of(stage.body[0]))
        kernel.function = with_products_tiled(kernel.function, lengths, target);
      keep_callees(body);
      functions_.push_back(kernel.function);
    }
    kernel.variables = geometry.variables;
    kernel.values = geometry.values;
    return kernel;
  }

  Node shard_function(std::string_view name, const Kernel& kernel, Node body) {
    Nodes params = kernel.views;
    params.insert(params.end(), kernel.scalars.begin(), kernel.scalars.end());
    return make(Func::kKind, {list(params), body},
                {{"hidden", boolean(true)}, {"attrs", map({{"tir.noalias", boolean(true)}})}}, {},
                names_.fresh(fmt::format("{}_shard", name)));
  }

  static void check_fit(const Stage& stage, const Nodes& views) {
    const auto count = [](Node view) {
      Node product = wide(1);
      for (const Node extent : shape_of(view)) product = product * cast(kInt64, extent);
      return product.constant();
    };
    for (size_t index = 0; index < views.size(); ++index) {
      const Node param = stage.operands[index].buffer;
      if (!param.is<Buffer>())
        throw Error(fmt::format("'{}' of '{}' must be a buffer", param.text(), stage.name));
      const Node stated = shape_of(param);
      const Node actual = shape_of(views[index]);
      const auto may_match = [](Node a, Node b) {
        return !a.is<Int>() || b.constant() == a.integer();
      };
      if (count(param)
              ? count(param) == count(views[index])
              : std::equal(stated.begin(), stated.end(), actual.begin(), actual.end(), may_match)) {
        continue;
      }
      throw Error(fmt::format("'{}' of '{}' does not have the shape of every device's shard",
                              param.text(), stage.name));
    }
  }

  // Counters keep their global values, and only addresses are made relative to the shard.
  static Node local_body(const Stage& stage, const Choice& choice, const Mesh& mesh,
                         const Nodes& views, const std::vector<Nodes>& origins, Geometry& geometry,
                         LoopLengths& lengths, bool keeps_nan) {
    const At at(stage.location);
    analysis::Counters counters;
    Substitution globals;
    for (const Cut& cut : choice.cuts) {
      const Loop& loop = stage.loops[counters.size()];
      const Geometry::Part part =
          loop.formula ? geometry.chunk(loop.formula, cut.axes)
                       : geometry.part([&](int64_t position) { return cut.on(mesh, position); });
      const Node local = var(loop.counter.text(), kInt64);
      counters.push_back({local, part.count});
      if (!loop.formula) lengths[local] = mesh.chunk(cut.domain, cut.axes, 0).size();
      globals[loop.counter] = cast(loop.counter.dtype(), local + part.start);
    }
    Nodes statements = stage.constants;
    std::unordered_map<Node, std::pair<Node, Nodes>> homes;  // of an access: its view and origin
    for (size_t index = 0; index < views.size(); ++index) {
      const Operand& operand = stage.operands[index];
      for (const Node access : operand.accesses) homes[access] = {views[index], origins[index]};
      if (operand.is_written && stage.start_value)
        statements.push_back(filled(Buffer(views[index]), stage.start_value));
    }
    analysis::Bounds bounds;
    const Node body = rewrite(stage.body, [&](Node original, Node node) {
      if (const auto counter = globals.find(original); counter != globals.end())
        return counter->second;
      const auto home = homes.find(original);
      if (home == homes.end()) return node;
      const auto& [view, origin] = home->second;
      Nodes operands = node.operands();
      operands[0] = view;
      for (size_t dim = 0; dim < origin.size(); ++dim) {
        Node& index = operands[operands.size() - origin.size() + dim];
        index = analysis::simplify(widened(index) - origin[dim], bounds);
      }
      return node.with_operands(operands);
    });
    statements.push_back(
        analysis::PerfectNest{counters, keeps_nan ? keeping_nan(body) : body}.as_loops());
    return seq(statements);
  }

  Node module_;
  const Dataflow& flow_;
  Nodes functions_;
  FunctionNames names_;
  std::set<std::string_view> kept_;
  std::map<std::tuple<const Stage*, Picks, std::vector<LayoutId>, bool>, Kernel> kernels_;

  // The entry's parameters.
  Node position_ = var("position", kInt64);
  Substitution symbols_;
  Nodes slots_;
};

}  // namespace

Node device_program(Node module, const Dataflow& flow, const Plan& plan,
                    const Scheduled& scheduled) {
  return ProgramWriter(module, flow).write(plan, scheduled);
}

}  // namespace tenon::device_mesh
