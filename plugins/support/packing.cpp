#include "support/packing.hpp"

#include <fmt/core.h>
#include <tenon/packer.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <tenon/call.hpp>
#include <tuple>

namespace tenon::support {
namespace {

void check_plan(const std::vector<PackItem>& items, const Packing& plan) {
  const auto refuse = [](size_t index, std::string_view what) {
    throw std::logic_error(fmt::format("the packer's plan is invalid: buffer {} {}", index, what));
  };
  std::vector<std::tuple<int64_t, bool, size_t>> events;  // time, whether it starts, buffer
  for (size_t index = 0; index < items.size(); ++index) {
    const PackItem& item = items[index];
    const int64_t offset = plan.offsets[index];
    if (offset < 0 || offset > plan.height - item.bytes) refuse(index, "lies outside the height");
    if (offset % item.alignment != 0) refuse(index, "is misaligned");
    for (const auto [start, stop] : item.lifetimes) {
      if (item.bytes != 0 && start < stop)
        events.insert(events.end(), {{start, true, index}, {stop, false, index}});
    }
  }
  std::sort(events.begin(), events.end());
  std::vector<int> open_lifetimes(items.size());
  std::map<int64_t, int64_t> live;  // from offset to end
  for (const auto& [time, starts, index] : events) {
    const int64_t offset = plan.offsets[index];
    if (!starts && --open_lifetimes[index] == 0) live.erase(offset);
    if (!starts || open_lifetimes[index]++ != 0) continue;
    const auto above = live.lower_bound(offset + items[index].bytes);
    if (above != live.begin() && std::prev(above)->second > offset)
      refuse(index, "overlaps a live one");
    live[offset] = offset + items[index].bytes;
  }
}

}  // namespace

Packing pack(const std::vector<PackItem>& items, std::string_view algorithm) {
  std::vector<uint64_t> bytes;
  std::vector<uint64_t> alignments;
  std::vector<TenonLifetime> lifetimes;
  for (const PackItem& item : items) {
    for (const auto [start, stop] : item.lifetimes)
      lifetimes.push_back({bytes.size(), start, stop});
    bytes.push_back(item.bytes);
    alignments.push_back(item.alignment);
  }
  std::vector<uint64_t> offsets(items.size());
  const TenonPackProblem problem{sizeof(problem),  bytes.data(),     alignments.data(),
                                 items.size(),     lifetimes.data(), lifetimes.size(),
                                 to_abi(algorithm)};
  TenonPackResult result{sizeof(result), offsets.data(), 0, 0};
  const auto packer = acquire<TenonPacker>(TENON_PACKER, "", Need::kRequired);
  check(packer->pack(packer.call, &problem, &result));
  Packing plan{{offsets.begin(), offsets.end()},
               static_cast<int64_t>(result.height),
               static_cast<int64_t>(result.lower_bound)};
  check_plan(items, plan);
  return plan;
}

}  // namespace tenon::support
