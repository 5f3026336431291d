#include "cuda_dyn_shared/hazards.hpp"

#include <algorithm>

namespace tenon::cuda_dyn_shared {
namespace {

constexpr int64_t kLanded = -1;
constexpr int64_t kOldest = 16;

// A place on a path that starts at an access.
struct Position {
  size_t step;
  int64_t commits;  // since an asynchronous copy started, or kLanded
  Distance distance;

  friend auto operator<=>(const Position&, const Position&) = default;
};

Distance after(Distance distance, const Edge& edge, const Site& source) {
  const bool is_around =
      edge.repeats && std::count(source.frames.begin(), source.frames.end(), *edge.repeats) != 0;
  if (!is_around || (distance.loop && *distance.loop < *edge.repeats)) return distance;
  return {edge.repeats, distance.loop == edge.repeats};
}

// Most steps of an unrolled kernel mean nothing to a path, so its edges go past them.
std::vector<std::vector<Edge>> shortcuts_of(const Flow& flow) {
  std::vector<bool> matters;
  matters.reserve(flow.steps.size());
  for (const Step& step : flow.steps) {
    matters.push_back(!step.sites.empty() ||
                      (step.kind != Step::Kind::kWork && step.kind != Step::Kind::kGap));
  }
  for (const Gap& gap : flow.gaps) matters[gap.step] = true;
  std::set<size_t> around_sites;
  for (const Site& site : flow.sites) around_sites.insert(site.frames.begin(), site.frames.end());
  for (size_t step = 0; step < flow.steps.size(); ++step) {
    for (const Edge& edge : flow.steps[step].next) {
      if (edge.repeats && around_sites.contains(*edge.repeats))
        matters[step] = matters[edge.to] = true;
    }
  }
  std::vector<std::vector<Edge>> shortcuts(flow.steps.size());
  for (size_t step = 0; step < flow.steps.size(); ++step) {
    std::set<size_t> passed;
    for (std::vector<Edge> open = flow.steps[step].next; matters[step] && !open.empty();) {
      const Edge edge = open.back();
      open.pop_back();
      if (matters[edge.to]) {
        shortcuts[step].insert(shortcuts[step].begin(), edge);
      } else if (passed.insert(edge.to).second) {
        open.insert(open.end(), flow.steps[edge.to].next.begin(), flow.steps[edge.to].next.end());
      }
    }
  }
  return shortcuts;
}

}  // namespace

Hazards::Hazards(const Flow& flow)
    : flow_(flow), shortcuts_(shortcuts_of(flow)), footprints_(flow) {
  std::set<Hazard> remaining;
  for_each(Barriers(flow.gaps.size(), true), [&](const Hazard& hazard) {
    remaining.insert(hazard);
    return true;
  });
  incurable_ = std::move(remaining);
}

Verdict Hazards::verdict(const Hazard& hazard) {
  const Site& first = flow_.sites[hazard.first];
  const Site& second = flow_.sites[hazard.second];
  if (first.storage != second.storage || (!first.writes && !second.writes)) return Verdict::kNever;
  return footprints_.meet(hazard.first, hazard.second, hazard.distance);
}

std::vector<bool> Hazards::stops_of(const Barriers& barriers) const {
  std::vector<bool> stops;
  stops.reserve(flow_.steps.size());
  for (const Step& step : flow_.steps) stops.push_back(step.kind == Step::Kind::kBarrier);
  for (size_t gap = 0; gap < barriers.size(); ++gap) stops[flow_.gaps[gap].step] = barriers[gap];
  return stops;
}

// A barrier does not stop the path of a copy that is still in flight.
bool Hazards::follow(size_t first, const std::vector<bool>& stops, const Reached& each) const {
  const Site& source = flow_.sites[first];
  std::vector<Position> open{{source.step, source.is_async ? 0 : kLanded, {}}};
  std::set<Position> seen;
  while (!open.empty()) {
    Position at = open.back();
    open.pop_back();
    const Step& step = flow_.steps[at.step];
    if ((stops[at.step] && at.commits == kLanded) || !seen.insert(at).second) continue;
    if (step.kind == Step::Kind::kCommit && at.commits != kLanded)
      at.commits = std::min(at.commits + 1, kOldest);
    if (step.kind == Step::Kind::kWait && at.commits > std::min(step.groups_left, kOldest))
      at.commits = kLanded;
    for (const size_t second : step.sites) {
      if (!each(second, at.distance, at.commits != kLanded)) return false;
    }
    for (const Edge& edge : shortcuts_[at.step])
      open.push_back({edge.to, at.commits, after(at.distance, edge, source)});
  }
  return true;
}

bool Hazards::for_each(const Barriers& barriers, const std::function<bool(const Hazard&)>& each) {
  const std::vector<bool> stops = stops_of(barriers);
  for (size_t first = 0; first < flow_.sites.size(); ++first) {
    const auto judge = [&](size_t second, const Distance& distance, bool is_pending) {
      // No barrier helps a program that touches a pending copy, so it is taken not to.
      const Hazard hazard{first, second, distance};
      return is_pending || verdict(hazard) == Verdict::kNever || incurable_.contains(hazard) ||
             each(hazard);
    };
    if (!follow(first, stops, judge)) return false;
  }
  return true;
}

const Liveness& Hazards::liveness() {
  if (liveness_.empty()) liveness_ = find_liveness(flow_, footprints_);
  return liveness_;
}

packing::Conflicts Hazards::conflicts(const Barriers& barriers) {
  std::set<std::pair<size_t, size_t>> pairs;
  const Liveness& live = liveness();
  for (size_t b = 0; b < live.size(); ++b) {
    for (size_t a = 0; a < b; ++a) {
      bool meet = false;
      for (size_t step = 0; step < flow_.steps.size() && !meet; ++step)
        meet = live[a][step] && live[b][step];
      if (meet) pairs.emplace(a, b);
    }
  }
  const std::vector<bool> stops = stops_of(barriers);
  for (size_t first = 0; first < flow_.sites.size(); ++first) {
    follow(first, stops, [&](size_t second, const Distance& /*distance*/, bool /*is_pending*/) {
      const auto [a, b] = std::minmax(flow_.sites[first].storage, flow_.sites[second].storage);
      if (a != b) pairs.emplace(a, b);
      return true;
    });
  }
  return {pairs.begin(), pairs.end()};
}

}  // namespace tenon::cuda_dyn_shared
