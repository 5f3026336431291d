#include "interpreter/global_bytes.hpp"

#include <numeric>

namespace tenon::interpreter {

template <typename Each>
void GlobalBytes::for_each_unit(const Range& range, const Each& each) {
  const int64_t stop = range.offset + range.count;
  for (int64_t at = range.offset; at < stop;) {
    const int64_t start = at - at % kPageBytes;
    Page& page = pages_[range.data + start];
    if (const int64_t unit = std::gcd(page.unit, std::gcd(at, stop)); unit != page.unit) {
      std::vector<History> finer;
      for (const History& history : page.units)
        finer.insert(finer.end(), page.unit / unit, history);
      page = {unit, std::move(finer)};
    }
    for (; at < std::min(stop, start + kPageBytes); at += page.unit)
      each(page.units[(at - start) / page.unit], Range{range.owner, range.data, at, page.unit});
  }
}

GlobalBytes::Mark GlobalBytes::mark(const Touch& now) {
  const Touch& last = moments_.back();
  if (!are_of_one_thread(last, now) || last.phase != now.phase || last.warp_phase != now.warp_phase)
    moments_.push_back(now);
  return {static_cast<uint32_t>(moments_.size() - 1), static_cast<uint32_t>(now.where.line)};
}

Touch GlobalBytes::touch_of(Mark mark) const {
  Touch touch = moments_[mark.moment];
  touch.where.line = mark.line;
  return touch;
}

void GlobalBytes::extend(Trail& trail, Mark now) const {
  if (trail.first.moment == 0) trail.first = now;
  const Touch& last = moments_[trail.last.moment];
  if (!are_of_one_thread(last, moments_[now.moment])) trail.by_other_thread = trail.last;
  if (!share_warp(last, moments_[now.moment])) trail.by_other_warp = trail.last;
  trail.last = now;
}

std::optional<Touch> GlobalBytes::unordered_in(const Trail& trail, const Touch& now) const {
  for (const Mark mark : {trail.last, trail.by_other_thread, trail.by_other_warp, trail.first}) {
    if (!are_ordered(moments_[mark.moment], now)) return touch_of(mark);
  }
  return std::nullopt;
}

void GlobalBytes::read(const Range& range) {
  const Touch now = witness_->now();
  const Mark here = mark(now);
  for_each_unit(range, [&](History& history, const Range& unit) {
    const Touch write = touch_of(history.writes.last);
    const bool may_read_back = history.is_agreed && write.block == now.block;
    if (!are_ordered(write, now) && !may_read_back)
      witness_->report_race(unit.owner, unit.offset, write, "writes", now, "reads");
    extend(history.reads, here);
  });
}

void GlobalBytes::write(const Range& range) {
  const Touch now = witness_->now();
  const Mark here = mark(now);
  for_each_unit(range, [&](History& history, const Range& unit) {
    const std::optional<Touch> write = unordered_in(history.writes, now);
    if (const std::optional<Touch> earlier = write ? write : unordered_in(history.reads, now)) {
      suspects_.push_back({unit, std::string(unit.data + unit.offset, unit.count), *earlier,
                           write ? "writes" : "reads", now});
    }
    history.is_agreed = write.has_value();
    extend(history.writes, here);
  });
}

void GlobalBytes::settle() {
  for (const auto& [range, before, earlier, did, now] : suspects_) {
    if (before != std::string_view(range.data + range.offset, range.count))
      witness_->report_race(range.owner, range.offset, earlier, did, now, "writes");
  }
  suspects_.clear();
}

}  // namespace tenon::interpreter
