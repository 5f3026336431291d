#include "cuda_dyn_shared/liveness.hpp"

#include <algorithm>

namespace tenon::cuda_dyn_shared {
namespace {

constexpr int64_t kMostTrackedBytes = int64_t{1} << 20;

struct Span {
  size_t first;
  size_t last;
};

// A site's step, widened to the loops around it from `depth` in, and to where threads are out of
// step.
Span span_of(const Flow& flow, const Site& site, size_t depth) {
  for (size_t index = 0; index < site.frames.size(); ++index) {
    const Frame& frame = flow.frames[site.frames[index]];
    if (!frame.is_uniform || (index >= depth && frame.is_loop())) {
      return {frame.first_step, frame.last_step};
    }
  }
  return {site.step, site.step};
}

size_t common_depth(const Flow& flow, const Site& a, const Site& b) {
  size_t depth = 0;
  while (depth < std::min(a.frames.size(), b.frames.size()) && a.frames[depth] == b.frames[depth] &&
         flow.frames[a.frames[depth]].is_uniform) {
    ++depth;
  }
  return depth;
}

// Recognises `for c in range(ceildiv(n, T)): if c * T + t < n: S[c * T + t] = ...` on n elements.
bool fills_by_turns(const Flow& flow, const Site& write, size_t depth) {
  const Allocate allocation = flow.storages[write.storage].allocation;
  const LaunchThread threads = flow.kernel.axes[gpu::kFirstThreadAxis];
  if (write.frames.size() != depth + 2 || write.base.constant() != 0 ||
      !threads.extent().is<Int>() || allocation.extents().size() != 1 ||
      write.index.dtype().lanes != 1 ||
      write.bytes != allocation.data().type()[0].dtype().bytes()) {
    return false;
  }
  const For loop(flow.frames[write.frames[depth]].construct);
  const Frame& arm = flow.frames[write.frames[depth + 1]];
  const Node guard = If(arm.construct).condition();
  if (!loop || loop.start().constant() != 0 || !loop.stop().is<FloorDiv>() || !arm.holds ||
      !guard.is<Lt>()) {
    return false;
  }
  analysis::Bounds bounds;
  const auto form = [&](Node value) {
    // Widening is looked through: an index that wraps is out of bounds.
    if (value.is<Cast>() && analysis::is_index_type(value[0].dtype())) value = value[0];
    return bounds.affine(substitute(value, flow.definitions));
  };
  const int64_t width = threads.extent().integer();
  const analysis::Affine turn = form(threads.var()).plus(form(loop.var()), width);
  const analysis::Affine count = form(allocation.extents()[0]);
  return loop.stop()[1].constant() == width && form(write.index).plus(turn, -1).is_zero() &&
         form(guard[0]).plus(form(guard[1]), -1).plus(turn, -1).plus(count).is_zero() &&
         form(loop.stop()[0]).plus(count, -1).plus({{}, 1 - width}).is_zero();
}

Span life_before(const Flow& flow, Footprints& footprints, size_t read) {
  const Site& site = flow.sites[read];
  const Storage& storage = flow.storages[site.storage];
  std::vector<bool> missing;
  bool is_listed = footprints.mark_possible(read, missing);
  if (!is_listed && storage.bytes.is<Int>() && storage.bytes.integer() <= kMostTrackedBytes) {
    missing.assign(storage.bytes.integer(), true);
    is_listed = true;
  }
  const size_t before = span_of(flow, site, SIZE_MAX).first;
  Span life = span_of(flow, site, storage.depth);
  for (size_t index = read; index-- > 0;) {
    const Site& write = flow.sites[index];
    if (write.storage != site.storage || !write.writes) continue;
    life.first = std::min(life.first, span_of(flow, write, storage.depth).first);
    if (write.step >= before) continue;
    const size_t depth = common_depth(flow, write, site);
    if (is_listed) footprints.unmark_written(index, depth, missing);
    if (fills_by_turns(flow, write, depth) ||
        (is_listed && std::find(missing.begin(), missing.end(), true) == missing.end())) {
      return {span_of(flow, write, depth).first, span_of(flow, site, depth).last};
    }
  }
  return life;
}

}  // namespace

Liveness find_liveness(const Flow& flow, Footprints& footprints) {
  Liveness live;
  for (const Storage& storage : flow.storages)
    live.emplace_back(flow.steps.size(), storage.escapes);
  for (size_t index = 0; index < flow.sites.size(); ++index) {
    const Site& site = flow.sites[index];
    // Unknown code may read what it is said to write.
    const bool reads = !site.writes || !site.base;
    const Span span = reads ? life_before(flow, footprints, index) : span_of(flow, site, SIZE_MAX);
    for (size_t step = span.first; step <= span.last; ++step) live[site.storage][step] = true;
  }
  return live;
}

}  // namespace tenon::cuda_dyn_shared
