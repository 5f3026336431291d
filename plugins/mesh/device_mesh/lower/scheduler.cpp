#include "device_mesh/lower/scheduler.hpp"

#include <tenon/draft/rounding.hpp>

#include "device_mesh/lower/overlap.hpp"

namespace tenon::device_mesh {
namespace {

class Scheduler {
 public:
  Scheduler(Dataflow& flow, Router& router, const Plan& plan, ScheduleOptions options)
      : flow_(flow), router_(router), plan_(plan), options_(options), copies_(flow.tensors.size()) {
    for (; operation_ < flow.operations.size(); ++operation_) {
      add_operation(flow.operations[operation_], plan.choices[operation_].layouts);
    }
  }

  Scheduled placed() && {
    if (options_.overlaps) overlap_collectives(tasks_);
    find_lifetimes();
    Schedule& schedule = result_.schedule;
    result_.packing.offsets.resize(result_.items.size());
    schedule.fixed_bytes = place_items(false);
    schedule.arena_bytes = place_items(true);
    const std::vector<int64_t>& offsets = result_.packing.offsets;
    for (size_t shard = 0; shard < schedule.shards.size(); ++shard) {
      schedule.shards[shard].offset = offsets[storage_[shard]];
      schedule.shards[shard].block = blocks_[storage_[shard]];
    }
    for (Task& task : tasks_) {
      if (const auto item = task.staging) {
        task.step.staging = {offsets[*item], offsets[*item] + result_.items[*item].bytes};
        task.step.staging_block = blocks_[*item];
      }
      schedule.steps.push_back(std::move(task.step));
      result_.operations.push_back(task.operation);
    }
    schedule.alignment = options_.alignment;
    schedule.most_bytes = options_.capacity;
    for (const Node check : flow_.checks)
      schedule.checks.push_back(list({flow_.symbols.written(check[0]), check[1]}));
    return std::move(result_);
  }

 private:
  void find_lifetimes() {
    const int64_t end = std::ssize(tasks_);
    for (int64_t now = 0; now < end; ++now) {
      const Task& task = tasks_[now];
      const auto stop = static_cast<int64_t>(task.step.awaited_by.value_or(now + 1));
      const auto use = [&](size_t item) {
        std::vector<packing::Lifetime>& lifetimes = result_.items[item].lifetimes;
        if (lifetimes.empty()) lifetimes.push_back({now, stop});
        lifetimes[0].stop = std::max(lifetimes[0].stop, stop);
      };
      std::ranges::for_each(task.reads, use);
      std::ranges::for_each(task.writes, use);
      if (task.staging) use(*task.staging);
    }
    // Inputs and constants stay throughout, so that they can also stay from one run to the next.
    for (const size_t item : inputs_) result_.items[item].lifetimes = {{0, end + 1}};
    for (size_t item = 0; item < blocks_.size(); ++item) {
      const packing::Lifetime life = result_.items[item].lifetimes.at(0);
      if (blocks_[item]) result_.schedule.blocks.push_back({life.start, life.stop});
    }
  }

  // Puts one part of the arena above what is placed so far, and gives the new height.
  int64_t place_items(bool is_varying) {
    packing::Packing& all = result_.packing;
    std::vector<size_t> numbers;
    std::vector<packing::PackItem> items;
    for (size_t item = 0; item < blocks_.size(); ++item) {
      if (blocks_[item].has_value() == is_varying)
        items.push_back(result_.items[numbers.emplace_back(item)]);
    }
    if (items.empty()) return all.height;
    packing::Packing part = packing::pack(items, {.effort = 0});
    const std::optional<int64_t> capacity = options_.capacity;
    // A run packs the varying part again, and has no time to search.
    if (!is_varying && capacity && part.lower_bound <= *capacity && part.height > *capacity)
      part = packing::pack(items, {.capacity = capacity, .effort = 0.1});
    for (size_t index = 0; index < numbers.size(); ++index)
      all.offsets[numbers[index]] = all.height + part.offsets[index];
    all.lower_bound += part.lower_bound;
    all.height += part.height;
    if (!is_varying && block_count_ != 0)
      all.height = ceil_div(all.height, options_.alignment) * options_.alignment;
    return all.height;
  }

  [[nodiscard]] LayoutId layout_of(size_t shard) const {
    return result_.schedule.shards[shard].layout;
  }

  size_t add_item(const std::string& name, int64_t bytes, bool is_varying) {
    result_.names.push_back(name);
    result_.items.push_back({bytes, options_.alignment, {}});
    blocks_.push_back(is_varying ? std::optional(block_count_++) : std::nullopt);
    return result_.items.size() - 1;
  }

  size_t add_shard(size_t tensor, LayoutId layout, std::optional<size_t> same_bytes_as = {}) {
    const Tensor& whole = flow_.tensors[tensor];
    Shard shard{whole.name, layout, whole.dtype};
    if (whole.formulas) {
      shard.formulas =
          map_operands(whole.formulas, [&](Node extent) { return flow_.symbols.written(extent); });
    }
    storage_.push_back(
        same_bytes_as ? storage_[*same_bytes_as]
                      : add_item(whole.name, bytes_of(shard, flow_.layouts), bool(whole.formulas)));
    result_.schedule.shards.push_back(std::move(shard));
    return copies_[tensor].emplace_back(storage_.size() - 1);
  }

  [[nodiscard]] bool writes(const Step& step, size_t operand) const {
    if (step.type == Step::Type::kCompute)
      return result_.schedule.slots[step.slots[operand]].is_written;
    return step.type != Step::Type::kStore && operand + 1 == step.shards.size();
  }

  void add_step(Step step) {
    const Schedule& schedule = result_.schedule;
    Task task{{}, operation_, {}, {}, {}};
    for (size_t operand = 0; operand < step.shards.size(); ++operand)
      (writes(step, operand) ? task.writes : task.reads).push_back(storage_[step.shards[operand]]);
    if (step.type == Step::Type::kMove || step.number_in_turn) {
      const Shard& shard = step.number_in_turn ? *partial_shard(schedule, step, flow_.layouts)
                                               : schedule.shards[step.shards[0]];
      const int64_t bytes = staging_bytes(schedule, step, flow_.layouts, router_);
      if (bytes != 0 || shard.formulas)
        task.staging = add_item(shard.name + " (staging)", bytes, bool(shard.formulas));
    }
    task.step = std::move(step);
    tasks_.push_back(std::move(task));
  }

  [[nodiscard]] std::optional<size_t> find(size_t tensor, LayoutId layout) const {
    for (const size_t shard : copies_[tensor]) {
      if (layout_of(shard) == layout) return shard;
    }
    return std::nullopt;
  }

  size_t add_constant(size_t tensor, LayoutId layout) {
    const size_t shard = add_shard(tensor, layout);
    if (flow_.keeps_constants) inputs_.push_back(storage_[shard]);
    Nodes& constants = result_.schedule.constants;
    const auto [known, is_new] = constant_numbers_.try_emplace(tensor, std::ssize(constants));
    if (is_new) constants.push_back(flow_.tensors[tensor].constant);
    Step step{Step::Type::kConstant, {shard}, known->second};
    step.runs_once = flow_.keeps_constants;
    add_step(std::move(step));
    return shard;
  }

  // The tensor in that layout, made if need be from the copy that is cheapest to start from.
  size_t obtain(size_t tensor, LayoutId layout, bool is_saving = false) {
    if (const auto known = find(tensor, layout)) return *known;
    const Tensor& whole = flow_.tensors[tensor];
    if (whole.param) {
      const size_t shard = add_shard(tensor, layout);
      inputs_.push_back(storage_[shard]);
      add_step({Step::Type::kLoad, {shard}, static_cast<int64_t>(*whole.param)});
      return shard;
    }
    if (whole.constant && flow_.layouts[layout].partial == 0) return add_constant(tensor, layout);
    size_t shard = whole.constant ? obtain(tensor, flow_.layouts.add(Layout::replicated(
                                                       flow_.layouts[layout].mesh, whole.shape)))
                                  : copies_[tensor][0];
    for (const size_t other : copies_[tensor]) {
      if (!flow_.layouts[layout_of(other)].is_window &&
          router_.route(layout_of(other), layout).elements <
              router_.route(layout_of(shard), layout).elements) {
        shard = other;
      }
    }
    for (const Move& move : router_.route(layout_of(shard), layout).moves) {
      const size_t target = add_shard(tensor, move.to);
      add_step({Step::Type::kMove, {shard, target}, 0, move, is_saving});
      shard = target;
    }
    return shard;
  }

  void add_result(const Operation& operation, size_t shard) {
    Layout complete = flow_.layouts[layout_of(shard)];
    complete.partial = 0;
    const size_t tensor = *operation.ports[0].reads;
    const size_t known = copies_[tensor].size();
    shard = obtain(tensor, flow_.layouts.add(complete), true);
    copies_[tensor].resize(known);  // what is not counted must not serve others
    add_step({Step::Type::kStore, {shard}, static_cast<int64_t>(operation.param)});
  }

  void add_operation(const Operation& operation, const std::vector<LayoutId>& layouts) {
    const std::vector<Port>& ports = operation.ports;
    std::vector<size_t> shards(ports.size());
    for (size_t index = 0; index < ports.size(); ++index) {
      if (!ports[index].reads) continue;
      const size_t tensor = *ports[index].reads;
      if (plan_.hubs[tensor] && !find(tensor, layouts[index])) obtain(tensor, *plan_.hubs[tensor]);
      shards[index] = obtain(tensor, layouts[index]);
    }
    if (operation.type == Operation::Type::kResult) return add_result(operation, shards[0]);
    if (operation.type == Operation::Type::kPin) {
      add_shard(*ports[1].writes, layouts[1], shards[0]);
      return;
    }
    // Only a func's own buffers are updated, and their earlier contents have no later use.
    for (size_t index = 0; index < ports.size(); ++index) {
      if (!ports[index].writes) continue;
      shards[index] = add_shard(*ports[index].writes, layouts[index],
                                ports[index].reads ? std::optional(shards[index]) : std::nullopt);
    }
    if (!shards.empty()) add_compute(operation, shards);
  }

  // The first of its kind that the step has not taken yet.
  size_t slot_for(const Step& step, DType dtype, bool is_written) {
    std::vector<Slot>& slots = result_.schedule.slots;
    for (size_t index = 0; index < slots.size(); ++index) {
      if (slots[index].dtype == dtype && slots[index].is_written == is_written &&
          std::ranges::count(step.slots, index) == 0) {
        return index;
      }
    }
    slots.push_back({dtype, is_written});
    return slots.size() - 1;
  }

  void add_compute(const Operation& operation, const std::vector<size_t>& shards) {
    const Stage& stage = *operation.stage;
    Step step{Step::Type::kCompute, shards, computes_++};
    for (const Port& port : operation.ports) {
      const DType dtype = result_.schedule.shards[shards[step.slots.size()]].dtype;
      step.slots.push_back(slot_for(step, dtype, port.writes.has_value()));
    }
    const Shard* const share = partial_shard(result_.schedule, step, flow_.layouts);
    if (share != nullptr && stage.reduction && stage.reduction->forgets_at_nan)
      step.number_in_turn = computes_++;
    add_step(std::move(step));
  }

  Dataflow& flow_;
  Router& router_;
  const Plan& plan_;
  ScheduleOptions options_;
  Scheduled result_;
  std::vector<Task> tasks_;
  size_t operation_ = 0;
  int64_t computes_ = 0;
  std::vector<std::vector<size_t>> copies_;  // for each tensor, its shards
  std::vector<size_t> storage_;              // for each shard, its item
  std::vector<size_t> inputs_;
  std::vector<std::optional<size_t>> blocks_;  // for each item, if its size is symbolic
  size_t block_count_ = 0;
  std::map<size_t, int64_t> constant_numbers_;  // by tensor
};

}  // namespace

Scheduled make_schedule(Dataflow& flow, Router& router, const Plan& plan, ScheduleOptions options) {
  return Scheduler(flow, router, plan, options).placed();
}

}  // namespace tenon::device_mesh
