#include "device_mesh/shard.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <tenon/analysis/pools.hpp>
#include <tenon/module.hpp>
#include <tenon/report.hpp>
#include <unordered_set>

#include <tenon/draft/pool_limits.hpp>
#include "device_mesh/annotations.hpp"
#include "device_mesh/lower/kernels.hpp"

namespace tenon::device_mesh {
namespace {

struct Outcome {
  Plan plan;
  Scheduled scheduled;
  double traffic = 0;
  double time = 0;  // in bytes, as `TimeModel` has it
  int64_t memory = 0;
};

// The arena takes its bytes from the first workspace pool that has them, and leaves the rest to the
// loops' scratch.
Node with_arena_in_a_pool(Node module, int64_t bytes) {
  Nodes pools = global_infos(module, "pools").operands();
  for (Node& pool : pools) {
    const Node size = pool.attr("size");
    if (!packing::is_workspace(pool) || (size && size.integer() < bytes)) continue;
    if (size) pool = pool.with_attr("size", integer(size.integer() - bytes));
    return with_global_infos(module, "pools", pools);
  }
  return module;
}

bool splits_a_loop(const Plan& plan) {
  return std::ranges::any_of(plan.choices, [](const Choice& choice) {
    return std::ranges::any_of(choice.cuts, [](const Cut& cut) { return !cut.axes.empty(); });
  });
}

// Of the constants that stay within funcs, so that every device has all of each.
int64_t bytes_of_whole_constants(Node module, const Dataflow& flow) {
  Nodes pending;
  for (const Operation& operation : flow.operations) {
    if (const Stage* const stage = operation.stage)
      pending.insert(pending.end(), {list(stage->constants), stage->body, stage->callee});
  }
  std::unordered_set<Node> seen;
  int64_t bytes = 0;
  while (!pending.empty()) {
    const Node code = pending.back();
    pending.pop_back();
    visit(code, [&](Node node) {
      if (!seen.insert(node).second) return false;
      if (node.is<Blob>()) bytes += std::ssize(node.text());
      if (node.is<Global>()) pending.push_back(find_function(module, node.text()));
      return true;
    });
  }
  return bytes;
}

class Sharder {
 public:
  explicit Sharder(Node module) : module_(module), pools_(packing::workspace_limit(module)) {
    // Where workspace pools have sizes, constants belong to other pools.
    flow_.keeps_constants = !pools_ || option("memory");
    if (!std::has_single_bit(static_cast<uint64_t>(alignment_)) || alignment_ < 16 ||
        alignment_ > 4096)
      throw Error({}, "shard.alignment must be a power of two from 16 to 4096");
    read_dataflow(module, option("placements"), option("typical"), flow_);
    const std::string_view goal = option("minimize").text();
    counts_time_ = goal == "time" || (goal == "auto" && !flow_.program_places_tensors);
    chooser_.emplace(flow_, router_, counts_time_ ? TimeModel::from_options() : TimeModel());
    if (const Node limit = option("memory")) limit_ = limit.integer();
    if (pools_) limit_ = std::min(limit_.value_or(INT64_MAX), pools_->total);
    arena_limit_ = pools_ ? std::min(limit_.value_or(INT64_MAX), pools_->largest) : limit_;
  }

  Node run() {
    const bool overlaps = option("overlap").integer() != 0;
    Outcome best = laid_out(chooser_->choose({}), overlaps && !limit_);
    if (!fits(best)) best = within_limit(best.memory);
    // Messages that are under way take memory, so under a limit they must find it to spare.
    if (overlaps && limit_) {
      if (Outcome faster = laid_out(best.plan, true); fits(faster)) best = std::move(faster);
    }
    explain(best);
    if (report::is_wanted()) add_to_report(best);
    metric("mesh.bytes_predicted", best.traffic);
    if (counts_time_)
      metric("mesh.modelled_us", best.time / option("gigabytes_per_second").real() / 1000);
    metric("mesh.arena_bytes", static_cast<double>(best.scheduled.schedule.arena_bytes));
    metric("mesh.overlapped_collectives", static_cast<double>(std::ranges::count_if(
                                              best.scheduled.schedule.steps, [](const Step& step) {
                                                return step.awaited_by.has_value();
                                              })));
    if (limit_) metric("mesh.memory_bytes", static_cast<double>(best.memory));
    return with_arena_in_a_pool(device_program(module_, flow_, best.plan, best.scheduled),
                                best.scheduled.schedule.arena_bytes);
  }

 private:
  [[nodiscard]] bool fits(const Outcome& outcome) const {
    return !limit_ ||
           (outcome.memory <= *limit_ && outcome.scheduled.schedule.arena_bytes <= arena_limit_);
  }

  [[nodiscard]] double time_of(const Outcome& outcome) const {
    double time = outcome.traffic;
    for (const Choice& choice : outcome.plan.choices) time += chooser_->time_of(choice);
    const Schedule& schedule = outcome.scheduled.schedule;
    for (const Step& step : schedule.steps) {
      if (step.type == Step::Type::kMove && !step.is_saving)
        time += chooser_->time_to_start(step.move, schedule.shards[step.shards[0]].dtype);
    }
    return time;
  }

  Outcome laid_out(Plan plan, bool overlaps) {
    Outcome outcome{std::move(plan), {}};
    outcome.scheduled =
        make_schedule(flow_, router_, outcome.plan, {alignment_, arena_limit_, overlaps});
    outcome.traffic = predicted_bytes(outcome.scheduled.schedule, flow_.layouts);
    outcome.time = time_of(outcome);
    outcome.memory = outcome.scheduled.schedule.arena_bytes;
    if (option("memory")) outcome.memory += bytes_of_whole_constants(module_, flow_);
    if (!limit_ || !fits(outcome)) return outcome;
    const Node planned =
        run_passes({"lower-blocks", "flatten", "simplify", "hoist-allocations", "plan-pools"},
                   device_program(packing::with_unbounded_pools(module_), flow_, outcome.plan,
                                  outcome.scheduled));
    for (const analysis::Pool& pool : analysis::planned_pools(planned)) {
      if (!pool.is_constant) outcome.memory += pool.bytes;
    }
    return outcome;
  }

  // Raises the price of memory until a plan fits, then seeks the lowest price at which one does.
  // Inputs are held throughout and other tensors briefly, so they are also priced apart.
  Outcome within_limit(int64_t least_memory) {
    constexpr double kLowest = 1.0 / 4096;
    constexpr double kRise = 8;
    constexpr int kRises = 9;
    constexpr int kHalvings = 8;
    std::optional<Outcome> best;
    const auto fits_at = [&](double price, double share) {
      if (!keep_going(0)) throw Error({}, "cancelled");
      Outcome outcome = laid_out(chooser_->choose({price, price * share}), false);
      least_memory = std::min(least_memory, outcome.memory);
      if (!fits(outcome)) return false;
      if (!best || outcome.time < best->time) best = std::move(outcome);
      return true;
    };
    for (const double share : {1.0 / 64, 1.0}) {
      double high = kLowest;
      int rises = 0;
      for (; rises < kRises && !fits_at(high, share); ++rises) high *= kRise;
      double low = high / kRise;
      for (int count = 0; rises < kRises && count < kHalvings; ++count) {
        const double middle = std::sqrt(low * high);
        (fits_at(middle, share) ? high : low) = middle;
      }
    }
    if (best) return std::move(*best);
    std::string message = fmt::format(
        "no layout was found that fits in {} bytes on each device; the smallest needs at least {}",
        *limit_, least_memory);
    if (pools_)
      message += "\n  a device's shards lie together in one of the pools: " + pools_->pools;
    throw Error(entry_of(module_).location(), message);
  }

  void explain(const Outcome& outcome) const {
    for (const Stages& function : flow_.stages) {
      for (const Stage& stage : function.stages) {
        for (const std::string& obstacle : stage.obstacles) remark(stage.location, obstacle);
      }
    }
    const auto is_shared = [](const Mesh& mesh) { return mesh.size() > 1; };
    if (!flow_.program_places_tensors && std::ranges::any_of(flow_.layouts.meshes(), is_shared) &&
        !splits_a_loop(outcome.plan)) {
      warn(entry_of(module_).location(),
           "every device does all the work, as no split pays for its traffic; --remarks names the "
           "loops that cannot be split, and shard.placements forces a split");
    }
    if (!outcome.plan.is_optimal) {
      remark(entry_of(module_).location(),
             "the search for layouts had to guess, so a better choice may exist");
    }
  }

  void add_to_report(const Outcome& outcome) const {
    const Scheduled& scheduled = outcome.scheduled;
    const Schedule& schedule = scheduled.schedule;
    const Layouts& layouts = flow_.layouts;
    Nodes placements;
    for (const Shard& shard : schedule.shards) {
      std::string shape;
      for (const int64_t extent : layouts[shard.layout].shape)
        shape += fmt::format("{}{}", shape.empty() ? "" : ", ", extent);
      placements.push_back(
          list({str(shard.name), str(fmt::format("{}[{}]", shard.dtype.name(), shape)),
                integer(static_cast<int64_t>(layouts[shard.layout].mesh)),
                str(layouts.describe(shard.layout)), integer(bytes_of(shard, layouts))}));
    }
    report::table("Layouts", {"Tensor", "Type", "Mesh", "Placement", "Bytes on a device"},
                  placements,
                  "A * marks boxes that are not the usual chunks, such as those with a halo.");
    Nodes traffic;
    for (size_t index = 0; index < schedule.steps.size(); ++index) {
      const Step& step = schedule.steps[index];
      if (!step.communicates()) continue;
      traffic.push_back(
          list({integer(flow_.operations[scheduled.operations[index]].location.line),
                str(schedule.shards[step.shards[0]].name),
                str(kMotionNames.at(static_cast<size_t>(step.move.motion))),
                str(layouts.describe(step.move.from)), str(layouts.describe(step.move.to)),
                real(most_received(layouts, step.move) *
                         static_cast<double>(schedule.shards[step.shards[0]].dtype.bytes()),
                     kFloat64)}));
    }
    report::table("Traffic", {"Line", "Tensor", "Collective", "From", "To", "Bytes received"},
                  traffic,
                  fmt::format("Predicted, for the device that receives most: {} bytes in all.",
                              outcome.traffic));
    packing::report_packing("Each device's arena", scheduled.names, scheduled.items,
                            scheduled.packing, arena_limit_);
  }

  Node module_;
  Dataflow flow_;
  Router router_{flow_.layouts};
  std::optional<Chooser> chooser_;
  int64_t alignment_ = option("alignment").integer();
  bool counts_time_ = false;
  std::optional<packing::WorkspaceLimit> pools_;
  std::optional<int64_t> limit_;  // of the arena and the loops' scratch together
  std::optional<int64_t> arena_limit_;
};

}  // namespace

Node shard(Node module) {
  if (global_infos(module, kScheduleKey)) return module;
  validate(module);
  return Sharder(module).run();
}

}  // namespace tenon::device_mesh
