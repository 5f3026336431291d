#include "packer/problem.hpp"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <tenon/call.hpp>

namespace tenon::packer {

Problem::Problem(const TenonPackProblem& given) : items(given.buffer_count) {
  uint64_t total = 0;
  for (size_t index = 0; index < items.size(); ++index) {
    if (given.alignments[index] == 0) throw std::invalid_argument("an alignment is 0");
    const uint64_t limit = uint64_t{1} << 62;
    total += std::min(given.bytes[index], limit) + std::min(given.alignments[index], limit);
    if (total >= limit) throw Error("together the buffers have more bytes than fit in 62 bits");
    items[index].bytes = static_cast<int64_t>(given.bytes[index]);
    items[index].alignment = static_cast<int64_t>(given.alignments[index]);
  }
  std::vector<TenonLifetime> lifetimes;
  std::vector<int64_t> times;
  for (const TenonLifetime& lifetime : std::span(given.lifetimes, given.lifetime_count)) {
    if (items.at(lifetime.buffer).bytes == 0 || lifetime.start >= lifetime.stop) continue;
    lifetimes.push_back(lifetime);
    times.push_back(lifetime.start);
  }
  // Two lifetimes overlap only if one starts within the other, so starts are the only times to
  // keep.
  std::sort(times.begin(), times.end());
  times.erase(std::unique(times.begin(), times.end()), times.end());
  section_count = times.size();
  const auto section_at = [&](int64_t time) -> uint32_t {
    return std::lower_bound(times.begin(), times.end(), time) - times.begin();
  };
  std::sort(lifetimes.begin(), lifetimes.end(), [](auto& a, auto& b) { return a.start < b.start; });
  for (const TenonLifetime& lifetime : lifetimes) {
    const Span span{section_at(lifetime.start), section_at(lifetime.stop)};
    std::vector<Span>& spans = items[lifetime.buffer].spans;
    if (spans.empty() || spans.back().stop < span.start) spans.push_back(span);
    spans.back().stop = std::max(spans.back().stop, span.stop);
  }
}

int64_t Problem::load() const {
  std::vector<int64_t> changes(section_count + 1);
  for (const Item& item : items) {
    for (const Span span : item.spans) {
      changes[span.start] += item.bytes;
      changes[span.stop] -= item.bytes;
    }
  }
  int64_t live = 0;
  int64_t most = 0;
  for (const int64_t change : changes) most = std::max(most, live += change);
  return most;
}

int64_t height_of(const Problem& problem, const Offsets& offsets) {
  int64_t height = 0;
  for (size_t index = 0; index < offsets.size(); ++index) {
    height = std::max(height, offsets[index] + problem.items[index].bytes);
  }
  return height;
}

}  // namespace tenon::packer
