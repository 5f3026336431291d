#include "cuda_dyn_shared/footprint.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::cuda_dyn_shared {
namespace {

constexpr int32_t kNobody = -1;
constexpr int32_t kSeveral = -2;

// Past these limits a site counts as touching anything, or two sites as perhaps meeting.
constexpr int64_t kMostPoints = int64_t{1} << 20;
constexpr int64_t kMostBytes = int64_t{1} << 20;
constexpr int64_t kMostValues = 256;
constexpr int64_t kMostComparisons = 1024;
constexpr int64_t kMostIterationWork = int64_t{1} << 23;

void claim(int32_t& owner, int32_t thread) {
  if (thread != kNobody) owner = owner == kNobody || owner == thread ? thread : kSeveral;
}

bool is_short(const Frame& loop) { return loop.counter.hi - loop.counter.lo < kMostValues; }

// All that a counter can be, whatever its loop's bounds are.
std::vector<Residue> values_of(const Frame& loop, int64_t period) {
  std::vector<Residue> values;
  const int64_t count = is_short(loop) ? loop.counter.hi - loop.counter.lo + 1 : period;
  values.reserve(count);
  for (int64_t index = 0; index < count; ++index) {
    values.push_back(is_short(loop) ? Residue{static_cast<int64_t>(loop.counter.lo + index), 0}
                                    : Residue{index, period});
  }
  return values;
}

}  // namespace

// Runs the frames around one site for every thread.
class Footprints::Walk {
 public:
  struct Touch {
    Residue start;
    int32_t thread;
    bool is_sure;
  };

  Walk(const Flow& flow, const Site& site) : flow_(flow), site_(site), formulas_(flow.definitions) {
    const int lanes = site.index.dtype().lanes;
    if (site.base) {
      start_ = formulas_.compile(broadcast(site.base, lanes) +
                                 cast(kInt64.with_lanes(lanes), site.index) * site.bytes);
    }
    for (const size_t frame : site.frames) {
      const Node construct = flow.frames[frame].construct;
      if (construct.is<For>()) {
        heads_.emplace_back(formulas_.compile(construct[1]), formulas_.compile(construct[2]));
      } else {
        heads_.emplace_back(construct.is<If>() ? formulas_.compile(construct[0]) : 0, 0);
      }
    }
  }

  // From now on a touch has, in place of its thread, a number for its lane and these values.
  void label_by(const Nodes& integers) {
    labels_.emplace();
    for (const Node each : integers) labels_->push_back(formulas_.compile(each));
  }

  [[nodiscard]] bool uses(size_t frame) const {
    const Node construct = flow_.frames[frame].construct;
    return construct.is<For>() && formulas_.uses(construct[0]);
  }
  [[nodiscard]] int64_t period(size_t frame) const {
    return formulas_.period(flow_.frames[frame].construct[0]);
  }

  [[nodiscard]] int64_t points() const { return points_; }  // of the last run

  // The counters of the outermost `depth` frames are unknown, and their guards hold.
  std::vector<Touch> run(size_t depth, const Counters& fixed) {
    touches_.clear();
    points_ = 0;
    fixed_ = &fixed;
    for (size_t outer = 0; outer < depth; ++outer) set_counter(site_.frames[outer], {});
    std::array<int64_t, 3> extents{};
    bool is_known = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      const Node extent = flow_.kernel.extent(gpu::kFirstThreadAxis + axis);
      extents[axis] = std::clamp<int64_t>(extent.constant().value_or(gpu::kLargestBlock), 0,
                                          gpu::kLargestBlock);
      is_known = is_known && extent.is<Int>();
    }
    const int64_t threads = extents[0] * extents[1] * extents[2];
    for (thread_ = 0; thread_ < threads && points_ <= kMostPoints; ++thread_) {
      int64_t rest = thread_;
      for (size_t axis = 0; axis < 3; rest /= extents[axis++]) {
        const Node index = flow_.kernel.axes[gpu::kFirstThreadAxis + axis].var();
        if (formulas_.uses(index)) formulas_[formulas_.compile(index)] = {rest % extents[axis], 0};
      }
      if (is_known) formulas_[Formulas::kLane] = {thread_ % gpu::kWarpSize, 0};
      descend(depth, is_known);
    }
    if (points_ > kMostPoints) return {{{}, kSeveral, false}};
    return std::move(touches_);
  }

 private:
  void set_counter(size_t frame, Residue value) {
    if (uses(frame)) formulas_[formulas_.compile(flow_.frames[frame].construct[0])] = value;
  }

  int32_t label(int lane) {
    std::vector<int64_t> values{lane};
    for (const Formulas::Cell cell : *labels_) {
      if (!formulas_[cell].is_exact()) return kSeveral;
      values.push_back(formulas_[cell].value);
    }
    return numbers_.emplace(values, numbers_.size()).first->second;
  }

  void descend(size_t depth, bool is_sure) {
    if (++points_ > kMostPoints) return;
    if (depth == site_.frames.size()) {
      for (int lane = 0; lane < site_.index.dtype().lanes; ++lane) {
        formulas_.evaluate(lane);
        touches_.push_back({formulas_[start_], labels_ ? label(lane) : thread_, is_sure});
      }
      return;
    }
    formulas_.evaluate(0);
    const size_t frame = site_.frames[depth];
    const Residue first = formulas_[heads_[depth].first];
    if (flow_.frames[frame].construct.is<For>()) {
      return count(depth, first, formulas_[heads_[depth].second], is_sure);
    }
    if (first.is_exact() && (first.value != 0) != flow_.frames[frame].holds) return;
    descend(depth + 1, is_sure && first.is_exact());
  }

  void count(size_t depth, Residue start, Residue stop, bool is_sure) {
    const size_t frame = site_.frames[depth];
    const bool is_known = start.is_exact() && stop.is_exact();
    if (is_known && start.value >= stop.value) return;
    const auto with = [&](Residue value) {
      set_counter(frame, value);
      descend(depth + 1, is_sure && is_known);
    };
    if (const auto given = fixed_->find(frame); given != fixed_->end()) {
      const Residue value = given->second;
      if (is_known && value.is_exact() && (value.value < start.value || value.value >= stop.value))
        return;
      with(value);
    } else if (!uses(frame)) {
      with({});
    } else if (is_known && analysis::Wide{stop.value} - start.value <= kMostValues * 16) {
      for (int64_t value = start.value; value < stop.value; ++value) with({value, 0});
    } else {
      for (const Residue value : values_of(flow_.frames[frame], period(frame))) with(value);
    }
  }

  const Flow& flow_;
  const Site& site_;
  Formulas formulas_;
  Formulas::Cell start_ = 0;
  std::vector<std::pair<Formulas::Cell, Formulas::Cell>> heads_;  // a condition, or two bounds
  const Counters* fixed_ = nullptr;
  std::optional<std::vector<Formulas::Cell>> labels_;
  std::map<std::vector<int64_t>, int32_t> numbers_;
  std::vector<Touch> touches_;
  int32_t thread_ = 0;
  int64_t points_ = 0;
};

Footprints::Footprints(const Flow& flow) : flow_(flow), walks_(flow.sites.size()) {}
Footprints::~Footprints() = default;

Footprints::Walk& Footprints::walk_of(size_t site) {
  if (!walks_[site]) walks_[site] = std::make_unique<Walk>(flow_, flow_.sites[site]);
  return *walks_[site];
}

const Footprints::Footprint& Footprints::footprint(size_t site, Counters fixed) {
  Walk& walk = walk_of(site);
  std::erase_if(fixed, [&](const auto& counter) { return !walk.uses(counter.first); });
  const auto [entry, is_new] = footprints_.try_emplace({site, fixed});
  Footprint& result = entry->second;
  if (!is_new) return result;
  const Site& access = flow_.sites[site];
  std::vector<Walk::Touch> touches = walk.run(0, fixed);
  // An access out of bounds can only be under a guard that is not understood.
  std::erase_if(touches, [](const Walk::Touch& touch) {
    return touch.start.is_exact() && (touch.start.value < 0 || touch.start.value > kMostBytes);
  });
  int64_t end = 0;
  for (const Walk::Touch& touch : touches) {
    result.modulus = std::gcd(result.modulus, touch.start.modulus);
    result.is_exact = result.is_exact && touch.is_sure && touch.start.is_exact();
    end = std::max(end, touch.start.value + access.bytes);
  }
  if (result.modulus > kMostBytes) result.modulus = std::gcd(result.modulus, kMostBytes);
  result.is_exact = result.is_exact && !access.is_collective;
  result.owners.assign(result.modulus != 0 ? result.modulus : end, kNobody);
  if (!fixed.empty()) iteration_work_ += walk.points() + std::ssize(result.owners) / 16;
  // The lanes of a warp's action are unspecified, so they count as threads of their own.
  const int32_t disguise = !access.is_collective ? 0 : access.writes ? 1 << 28 : 1 << 29;
  for (const Walk::Touch& touch : touches) {
    const int32_t thread = touch.thread == kSeveral ? kSeveral : touch.thread + disguise;
    for (int64_t at = touch.start.value; at < touch.start.value + access.bytes; ++at) {
      claim(result.owners[at % std::ssize(result.owners)], thread);
    }
  }
  return result;
}

Verdict Footprints::overlap(const Footprint& a, const Footprint& b) {
  const auto modulus = static_cast<size_t>(std::gcd(a.modulus, b.modulus));
  std::vector<int32_t> folded(modulus, kNobody);
  for (size_t at = 0; modulus != 0 && at < a.owners.size(); ++at) {
    claim(folded[at % modulus], a.owners[at]);
  }
  const std::vector<int32_t>& first = modulus != 0 ? folded : a.owners;
  for (size_t at = 0; at < b.owners.size() && (modulus != 0 || at < first.size()); ++at) {
    const int32_t one = first[modulus != 0 ? at % modulus : at];
    const int32_t other = b.owners[at];
    if (one == kNobody || other == kNobody || (one == other && one != kSeveral)) continue;
    return a.is_exact && b.is_exact ? Verdict::kSurely : Verdict::kPerhaps;
  }
  return Verdict::kNever;
}

// Goes through the values of the uniform counters that the two sites have in common.
Verdict Footprints::meet_within(size_t first, size_t second, const Distance& distance, size_t depth,
                                Counters fixed, int64_t& budget) {
  const std::vector<size_t>& frames = flow_.sites[first].frames;
  const std::vector<size_t>& others = flow_.sites[second].frames;
  const auto compare = [&](const Counters& mine, const Counters& theirs) {
    if (--budget < 0 || iteration_work_ > kMostIterationWork) return Verdict::kPerhaps;
    return overlap(footprint(first, mine), footprint(second, theirs));
  };
  if (depth >= std::min(frames.size(), others.size()) || frames[depth] != others[depth] ||
      !flow_.frames[frames[depth]].is_uniform) {
    return compare(fixed, fixed);
  }
  const size_t frame = frames[depth];
  const bool repeats = distance.loop == frame;
  if (!walk_of(first).uses(frame) && !walk_of(second).uses(frame)) {
    return repeats ? compare(fixed, fixed)
                   : meet_within(first, second, distance, depth + 1, fixed, budget);
  }
  const int64_t period = std::lcm(walk_of(first).period(frame), walk_of(second).period(frame));
  const std::vector<Residue> values = values_of(flow_.frames[frame], period);
  Verdict verdict = Verdict::kNever;
  for (size_t index = 0; index < values.size() && verdict == Verdict::kNever; ++index) {
    fixed[frame] = values[index];
    if (!repeats) verdict = meet_within(first, second, distance, depth + 1, fixed, budget);
    Counters later = fixed;
    for (size_t next = 0; repeats && next < values.size() && verdict == Verdict::kNever; ++next) {
      const bool is_exact = values[next].is_exact();
      const bool follows = distance.is_far
                               ? !is_exact || next > index + 1
                               : next == (is_exact ? index + 1 : (index + 1) % values.size());
      later[frame] = values[next];
      if (follows) verdict = compare(fixed, later);
    }
  }
  return verdict;
}

Verdict Footprints::meet(size_t first, size_t second, const Distance& distance) {
  const auto [entry, is_new] = verdicts_.try_emplace({first, second, distance}, Verdict::kNever);
  if (is_new && overlap(footprint(first, {}), footprint(second, {})) != Verdict::kNever) {
    int64_t budget = kMostComparisons;
    entry->second = meet_within(first, second, distance, 0, {}, budget);
  }
  return entry->second;
}

bool Footprints::follow_from_address(const Flow& flow, size_t site, const Nodes& integers) {
  Footprints labelled(flow);
  labelled.walk_of(site).label_by(integers);
  const std::vector<int32_t>& labels = labelled.footprint(site, {}).owners;
  return std::count(labels.begin(), labels.end(), kSeveral) == 0;
}

bool Footprints::mark_possible(size_t site, std::vector<bool>& bytes) {
  const Footprint& all = footprint(site, {});
  if (all.modulus != 0) return false;
  bytes.resize(all.owners.size());
  for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = all.owners[at] != kNobody;
  return true;
}

void Footprints::unmark_written(size_t site, size_t depth, std::vector<bool>& bytes) {
  for (const Walk::Touch& touch : walk_of(site).run(depth, {})) {
    if (!touch.is_sure || !touch.start.is_exact()) continue;
    const int64_t start = std::clamp<int64_t>(touch.start.value, 0, std::ssize(bytes));
    if (start != touch.start.value) continue;
    std::fill_n(bytes.begin() + start, std::min(flow_.sites[site].bytes, std::ssize(bytes) - start),
                false);
  }
}

}  // namespace tenon::cuda_dyn_shared
