#include "packer/service.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/call.hpp>

#include "packer/problem.hpp"

namespace tenon::packer {
namespace {

Offsets solve(const Problem& problem, std::string_view algorithm) {
  if (algorithm == "first_fit") return first_fit(problem);
  if (algorithm == "skyline") return skyline(problem);
  if (!algorithm.empty() && algorithm != "search") {
    throw Error(fmt::format("the packer has no algorithm '{}' (known: search, first_fit, skyline)",
                            algorithm));
  }
  Offsets best = first_fit(problem);
  for (const auto heuristic : {skyline, first_fit_by_birth}) {
    if (height_of(problem, best) == problem.load()) break;
    Offsets other = heuristic(problem);
    if (height_of(problem, other) < height_of(problem, best)) best = std::move(other);
  }
  return best;
}

TenonStatus pack(TenonCall* call, const TenonPackProblem* given, TenonPackResult* result) {
  return guarded(call, [&] {
    const Problem problem(*given);
    const Offsets offsets = solve(problem, from_abi(given->algorithm));
    std::copy(offsets.begin(), offsets.end(), result->offsets);
    result->height = height_of(problem, offsets);
    result->lower_bound = problem.load();
  });
}

}  // namespace

const TenonPacker kService{sizeof(TenonPacker), pack};

}  // namespace tenon::packer
