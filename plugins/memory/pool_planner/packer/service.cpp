#include "pool_planner/packer/service.hpp"

#include <fmt/core.h>

#include "pool_planner/packer/greedy.hpp"
#include "pool_planner/packer/portfolio.hpp"

namespace tenon::pool_planner::packer {
namespace {

// A small problem that is not solved in a moment is rarely solved at all, and a build should not
// wait for it. One that must fit is worth more patience than one that could be a little lower.
int64_t work_for(const TenonPackProblem& given) {
  const auto count = static_cast<double>(given.buffer_count);
  const double usual = std::min(2e7 + 3e4 * count * count, 1.5e9) * (given.capacity >= 0 ? 10 : 1);
  if (!(given.effort >= 0)) throw Error("the effort cannot be negative");
  return static_cast<int64_t>(std::min(usual * given.effort, 1e18));
}

Offsets run_named(std::string_view algorithm, const Problem& problem, int64_t goal,
                  Budget& budget) {
  const auto& items = problem.items;
  if (algorithm == "first_fit") {
    return first_fit(problem, order_by(problem, [&](Index index) { return items[index].bytes; }),
                     budget);
  }
  if (algorithm == "skyline") return skyline(problem, budget);
  if (algorithm == "greedy_by_size") return greedy_by_size(problem);
  if (algorithm == "greedy_by_conflicts") return greedy_by_conflicts(problem);
  if (algorithm == "hill_climb") return hill_climb(problem, goal, budget);
  throw Error({},
              fmt::format("the packer has no algorithm '{}' (known: search, first_fit, skyline, "
                          "greedy_by_size, greedy_by_conflicts, hill_climb)",
                          algorithm));
}

TenonStatus pack(TenonCall* call, const TenonPackProblem* given, TenonPackResult* result) {
  return guarded(call, [&] {
    const Problem problem(*given);
    const std::string_view algorithm = from_abi(given->algorithm);
    Budget budget(work_for(*given));
    Plan plan;
    if (algorithm.empty() || algorithm == "search") {
      // Whoever asks for more than the usual effort wants the last byte.
      const double tolerance = given->effort > 1 ? 0 : 2e-4;
      plan = search(problem, given->capacity >= 0 ? std::optional(given->capacity) : std::nullopt,
                    tolerance, budget);
    } else {
      plan.lower_bound = problem.lower_bound();
      plan.offsets =
          run_named(algorithm, problem, std::max(given->capacity, plan.lower_bound), budget);
    }
    std::copy(plan.offsets.begin(), plan.offsets.end(), result->offsets);
    result->height = problem.height_of(plan.offsets);
    result->lower_bound = plan.lower_bound;
  });
}

}  // namespace

const TenonPacker kService{sizeof(TenonPacker), pack};

}  // namespace tenon::pool_planner::packer
