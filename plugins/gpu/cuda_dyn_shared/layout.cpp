#include "cuda_dyn_shared/layout.hpp"

#include <algorithm>
#include <numeric>

#include <tenon/draft/rounding.hpp>

namespace tenon::cuda_dyn_shared {

int64_t bytes_at(Node bytes, int64_t extent) {
  constexpr analysis::Wide kLargest = analysis::Wide{1} << 40;
  const Node value = rewrite(
      bytes, [&](Node node) { return node.is<Var>() ? integer(extent, node.dtype()) : node; });
  return static_cast<int64_t>(
      std::clamp<analysis::Wide>(analysis::Bounds().range(value).hi, 0, kLargest));
}

Placer::Placer(const Flow& flow, const Liveness& liveness, std::vector<size_t> merged)
    : flow_(flow), liveness_(liveness), merged_(std::move(merged)) {
  const int64_t expected = option("extent").integer();
  std::vector<int64_t> extents{expected};
  if (expected == 0) extents.insert(extents.end(), {32, 128, 512, 4096});
  for (const int64_t extent : extents) {
    Sizes sizes(flow.storages.size());
    for (const size_t each : merged_) sizes[each] = bytes_at(flow.storages[each].bytes, extent);
    if (samples_.empty() || sizes != samples_.back()) samples_.push_back(sizes);
  }
}

std::vector<packing::PackItem> Placer::items(const Sizes& sizes) const {
  std::vector<packing::PackItem> all;
  for (size_t storage = 0; storage < sizes.size(); ++storage) {
    packing::PackItem item{sizes[storage], flow_.storages[storage].alignment, {}};
    for (int64_t step = 0; step < std::ssize(flow_.steps); ++step) {
      if (!liveness_[storage][step]) continue;
      if (item.lifetimes.empty() || item.lifetimes.back().stop != step)
        item.lifetimes.push_back({step});
      item.lifetimes.back().stop = step + 1;
    }
    all.push_back(std::move(item));
  }
  return all;
}

packing::Packing Placer::stack(const Layout& layout, const Sizes& sizes) const {
  packing::Packing plan{std::vector<int64_t>(sizes.size())};
  for (const size_t storage : layout.order) {
    int64_t& offset = plan.offsets[storage];
    for (const size_t other : layout.below[storage])
      offset = std::max(offset, plan.offsets[other] + sizes[other]);
    const int64_t alignment = flow_.storages[storage].alignment;
    offset = round_up(offset, alignment);
    plan.height = std::max(plan.height, offset + sizes[storage]);
  }
  return plan;
}

Layout Placer::layout_for(const Sizes& sizes, const packing::Conflicts& conflicts,
                          double effort) const {
  const packing::Packing plan =
      packing::pack(items(sizes), {.effort = effort, .conflicts = conflicts});
  Layout layout{merged_, std::vector<std::vector<size_t>>(sizes.size())};
  const auto rank = [&](size_t each) { return std::tuple(plan.offsets[each], sizes[each], each); };
  std::sort(layout.order.begin(), layout.order.end(),
            [&](size_t a, size_t b) { return rank(a) < rank(b); });
  const auto is_merged = [&](size_t each) {
    return std::binary_search(merged_.begin(), merged_.end(), each);
  };
  for (auto [a, b] : conflicts) {
    if (rank(b) < rank(a)) std::swap(a, b);
    if (is_merged(a) && is_merged(b)) layout.below[b].push_back(a);
  }
  // The first of several samples has empty buffers, which nobody needs placed well.
  for (size_t index = samples_.size() > 1 ? 1 : 0; index < samples_.size(); ++index) {
    const Sizes& sample = samples_[index];
    layout.cost += static_cast<double>(stack(layout, sample).height) /
                   std::accumulate(sample.begin(), sample.end(), 1.0);
  }
  return layout;
}

const Layout& Placer::place(const packing::Conflicts& conflicts, double effort) {
  const auto [entry, is_new] = layouts_.try_emplace({conflicts, effort});
  for (size_t index = 0; is_new && index < samples_.size(); ++index) {
    Layout layout = layout_for(samples_[index], conflicts, effort);
    if (index == 0 || layout.cost < entry->second.cost) entry->second = std::move(layout);
  }
  return entry->second;
}

void Placer::report(std::string_view title, const Layout& layout, int64_t capacity) const {
  const Sizes& sizes = samples_[samples_.size() / 2];
  std::vector<std::string> names;
  names.reserve(flow_.storages.size());
  for (const Storage& storage : flow_.storages)
    names.emplace_back(label_of(storage.allocation.data()));
  packing::Packing plan = stack(layout, sizes);
  for (size_t step = 0; step < flow_.steps.size(); ++step) {
    int64_t live = 0;
    for (const size_t each : merged_) live += liveness_[each][step] ? sizes[each] : 0;
    plan.lower_bound = std::max(plan.lower_bound, live);
  }
  packing::report_packing(title, names, items(sizes), plan,
                          plan.height * 2 > capacity ? std::optional(capacity) : std::nullopt);
}

}  // namespace tenon::cuda_dyn_shared
