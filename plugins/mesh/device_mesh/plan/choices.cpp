#include "device_mesh/plan/choices.hpp"

#include <tenon/draft/collectives.h>

#include <set>

namespace tenon::device_mesh {
namespace {

// What starting a collective is worth, in iterations.
constexpr double kWorkPerMessage = 1000;

Span read_span(Index index, const std::vector<Cut>& cuts) {
  Span span;
  for (size_t loop = 0; loop < cuts.size(); ++loop) {
    if (cuts[loop].axes.empty()) index.absorb(loop, cuts[loop].iterations);
    if (index.scales[loop] != 0) span.cuts.emplace_back(cuts[loop]).scale = index.scales[loop];
  }
  span.offset = index.offset;
  span.divisor = index.divisor;
  span.clamps = index.clamps;
  return span;
}

// The slabs of a loop's whole domain, so that the devices' boxes tile the tensor.
Span written_span(Index index, size_t loop, const std::vector<Cut>& cuts) {
  for (size_t other = 0; other < cuts.size(); ++other) {
    if (other != loop) index.absorb(other, cuts[other].iterations);
  }
  const Cut slabs{cuts[loop].axes, cuts[loop].domain, cuts[loop].domain, index.scales[loop]};
  return {{}, {slabs}, {index.offset.start, index.offset.start + std::abs(slabs.scale)}};
}

struct End {
  size_t node;
  std::vector<LayoutId> layouts;  // for each choice there
};

std::vector<LayoutId> hub_candidates(const Layouts& layouts, const End& producer,
                                     const std::vector<End>& uses) {
  std::set<LayoutId> all(producer.layouts.begin(), producer.layouts.end());
  for (const End& use : uses) {
    for (const LayoutId layout : use.layouts) {
      if (!layouts[layout].is_window) all.insert(layout);
    }
  }
  return {all.begin(), all.end()};
}

}  // namespace

std::optional<Choice> Chooser::choice_for(const Operation& operation, const Picks& picks) {
  const Mesh& mesh = flow_.layouts.meshes()[*operation.mesh];
  const Stage* const stage = operation.stage;
  const size_t loop_count = stage != nullptr ? stage->loops.size() : 0;
  Choice choice{picks, {}, {}, 1};
  for (size_t loop = 0; loop < loop_count; ++loop) {
    Cut cut{{}, stage->splits[loop].domain, stage->loops[loop].range};
    for (int64_t axis = 0; axis < mesh.rank(); ++axis) {
      if (picks[axis] == static_cast<int64_t>(loop)) cut.axes.push_back(axis);
    }
    if (cut.axes.empty()) cut.domain = cut.iterations;
    choice.work *= static_cast<double>(
        std::min(mesh.chunk(cut.domain, cut.axes, 0).size(), cut.iterations.size()));
    choice.cuts.push_back(std::move(cut));
  }
  for (const Port& port : operation.ports) {
    const size_t position = choice.layouts.size();
    Layout layout = Layout::replicated(
        *operation.mesh, flow_.tensors[port.writes ? *port.writes : *port.reads].shape);
    if (port.layout || stage == nullptr || stage->callee) {
      choice.layouts.push_back(port.layout ? *port.layout : flow_.layouts.add(layout));
      continue;
    }
    const Operand& operand = stage->operands[position];
    layout.is_window = !operand.is_written;
    for (size_t dim = 0; !operand.is_written && dim < layout.spans.size(); ++dim) {
      layout.spans[dim] = read_span(operand.indices[dim], choice.cuts);
    }
    for (size_t loop = 0; operand.is_written && loop < loop_count; ++loop) {
      const Split& split = stage->splits[loop];
      if (choice.cuts[loop].axes.empty()) continue;
      if (split.reduces) {
        for (const int64_t axis : choice.cuts[loop].axes) layout.partial |= only(axis);
        layout.reduction = stage->reduction->operation;
        continue;
      }
      const size_t dim = split.dims[position];
      if (!layout.spans[dim].cuts.empty()) return std::nullopt;
      layout.spans[dim] = written_span(operand.indices[dim], loop, choice.cuts);
    }
    for (int64_t axis = 0; axis < mesh.rank(); ++axis) {
      if (picks[axis] < static_cast<int64_t>(loop_count)) continue;
      const Nodes& carried = stage->linear_in[picks[axis] - loop_count];
      if (operand.is_written || std::count(carried.begin(), carried.end(), operand.buffer) != 0) {
        layout.partial |= only(axis);
      }
    }
    choice.layouts.push_back(flow_.layouts.add(layout));
  }
  if (stage == nullptr || stage->callee) return choice;
  choice.operations = choice.work * operations_in(*stage, flow_.symbols);
  for (size_t index = 0; index < choice.layouts.size(); ++index) {
    const int64_t bytes = flow_.layouts.largest(choice.layouts[index]) *
                          stage->operands[index].buffer.dtype().bytes();
    const std::optional<size_t> source = operation.ports[index].reads;
    const bool is_loaded = source && flow_.tensors[*source].is_loaded();
    choice.operations +=
        (is_loaded ? kOperationsPerLoadedByte : kOperationsPerByte) * static_cast<double>(bytes);
  }
  return choice;
}

// All but the bytes on the wire: the latency, and a copy into the target.
double Chooser::time_to_start(const Move& move, DType dtype) const {
  const auto bytes = static_cast<double>(flow_.layouts.largest(move.to) * dtype.bytes());
  return 2 * bytes * kOperationsPerByte * time_.per_operation +
         (move.motion == Motion::kLocal ? 0 : time_.per_collective);
}

// All that keep the picks of the axes that are not open.
const std::vector<Choice>& Chooser::choices_for(const Operation& operation, Picks picks,
                                                AxisSet open) {
  const Mesh& mesh = flow_.layouts.meshes()[*operation.mesh];
  const Stage* const stage =
      operation.stage != nullptr && !operation.stage->callee ? operation.stage : nullptr;
  picks.resize(mesh.rank(), kNoPick);
  for (int64_t axis = 0; axis < mesh.rank(); ++axis) {
    if ((open & only(axis)) != 0) picks[axis] = kNoPick;
  }
  const void* const owner = stage != nullptr ? static_cast<const void*>(stage) : &operation;
  const auto [known, is_new] = choices_.try_emplace({owner, *operation.mesh, picks, open});
  if (!is_new) return known->second;
  std::vector<Picks> all{picks};
  for (int64_t axis = 0; stage != nullptr && axis < mesh.rank(); ++axis) {
    if ((open & only(axis)) == 0 || mesh.shape[axis] == 1) continue;
    const size_t count = all.size();
    for (size_t pick = 0; pick < stage->loops.size() + stage->linear_in.size(); ++pick) {
      if (pick < stage->loops.size() && !stage->splits[pick].is_allowed) continue;
      for (size_t index = 0; index < count; ++index) {
        all.emplace_back(Picks(all[index]))[axis] = static_cast<int64_t>(pick);
      }
    }
  }
  for (const Picks& each : all) {
    if (auto choice = choice_for(operation, each)) known->second.push_back(std::move(*choice));
  }
  return known->second;
}

Costs Chooser::transitions(size_t tensor, const std::vector<LayoutId>& from,
                           const std::vector<LayoutId>& to) {
  const auto width = static_cast<double>(flow_.tensors[tensor].dtype.bytes());
  Costs costs;
  costs.reserve(from.size() * to.size());
  for (const LayoutId source : from) {
    for (const LayoutId target : to) {
      const Route& route = router_.route(source, target);
      Cost& cost = costs.emplace_back(Cost{route.elements * width, 0});
      for (const Move& move : route.moves) {
        cost.bytes += time_to_start(move, flow_.tensors[tensor].dtype);
        cost.work += static_cast<double>(flow_.layouts.largest(move.to)) +
                     (move.motion == Motion::kLocal ? 1 : kWorkPerMessage);
      }
    }
  }
  return costs;
}

Plan Chooser::improve(const Plan& plan, AxisSet open, MemoryPrice price) {
  Pbqp problem;
  const size_t count = flow_.operations.size();
  std::vector<const std::vector<Choice>*> offers;
  std::vector<std::optional<End>> producers(flow_.tensors.size());
  std::vector<std::vector<End>> uses(flow_.tensors.size());
  for (const Operation& operation : flow_.operations) {
    const size_t node = offers.size();
    const std::vector<Choice>& choices =
        *offers.emplace_back(&choices_for(operation, plan.choices[node].picks, open));
    Costs costs;
    for (const Choice& choice : choices) costs.push_back({time_of(choice), choice.work});
    // Uneven, so that as the price rises equal layers give way one by one.
    const double markup = 1 + static_cast<double>(node) / static_cast<double>(count);
    for (size_t index = 0; index < operation.ports.size(); ++index) {
      const Port& port = operation.ports[index];
      const Tensor& tensor = flow_.tensors[port.writes ? *port.writes : *port.reads];
      End end{node, {}};
      for (const Choice& choice : choices) {
        const auto bytes = static_cast<double>(flow_.layouts.largest(choice.layouts[index]) *
                                               tensor.dtype.bytes());
        Cost& cost = costs[end.layouts.size()];
        cost =
            cost + Cost{bytes * markup * (tensor.is_loaded() ? price.of_inputs : price.of_others),
                        tensor.is_loaded() ? bytes : 0};
        end.layouts.push_back(choice.layouts[index]);
      }
      if (port.reads) uses[*port.reads].push_back(end);
      if (port.writes) producers[*port.writes] = end;
    }
    problem.add_node(std::move(costs));
  }
  std::vector<std::optional<End>> hubs(flow_.tensors.size());
  for (size_t tensor = 0; tensor < producers.size(); ++tensor) {
    if (!producers[tensor]) continue;
    const auto connect = [&](const End& from, const End& to) {
      problem.add_edge(from.node, to.node, transitions(tensor, from.layouts, to.layouts));
    };
    if (uses[tensor].size() > 1) {
      const std::vector<LayoutId> candidates =
          hub_candidates(flow_.layouts, *producers[tensor], uses[tensor]);
      hubs[tensor] = {problem.add_node(Costs(candidates.size())), candidates};
      connect(*producers[tensor], *hubs[tensor]);
    }
    for (const End& use : uses[tensor])
      connect(hubs[tensor] ? *hubs[tensor] : *producers[tensor], use);
  }
  const Pbqp::Solution solution = std::move(problem).solve();
  Plan better{{}, {}, solution.is_optimal};
  for (size_t node = 0; node < count; ++node)
    better.choices.push_back((*offers[node])[solution.choices[node]]);
  for (const std::optional<End>& hub : hubs) {
    better.hubs.push_back(hub ? std::optional(hub->layouts[solution.choices[hub->node]])
                              : std::nullopt);
  }
  return better;
}

// The choices multiply with each mesh axis, so only two axes are open at a time.
Plan Chooser::choose(MemoryPrice price) {
  int64_t rank = 1;
  for (const Mesh& mesh : flow_.layouts.meshes()) rank = std::max(rank, mesh.rank());
  Plan plan{std::vector<Choice>(flow_.operations.size()), {}};
  if (rank <= 2) return improve(plan, only(0) | only(1), price);
  for (int64_t axis = 0; axis <= rank; ++axis) {
    plan = improve(plan, only(axis % rank) | only((axis + 1) % rank), price);
  }
  plan.is_optimal = false;
  return plan;
}

}  // namespace tenon::device_mesh
