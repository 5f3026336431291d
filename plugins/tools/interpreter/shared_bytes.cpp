#include "interpreter/shared_bytes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::interpreter {

bool are_of_one_thread(const Touch& a, const Touch& b) {
  return a.block == b.block && a.thread == b.thread;
}

bool share_warp(const Touch& a, const Touch& b) {
  return a.block == b.block && a.thread / gpu::kWarpSize == b.thread / gpu::kWarpSize;
}

bool are_ordered(const Touch& earlier, const Touch& now) {
  if (earlier.thread < 0 || are_of_one_thread(earlier, now)) return true;
  if (earlier.block != now.block) return false;
  return earlier.phase != now.phase ||
         (share_warp(earlier, now) && earlier.warp_phase != now.warp_phase);
}

void Witness::report_race(Node owner, int64_t at, const Touch& earlier, std::string_view did,
                          const Touch& now, std::string_view does) {
  has_race = true;
  throw Error(now.where, fmt::format("race on byte {} of '{}': {} {} it and {} {} it, {}", at,
                                     label_of(owner), describe(earlier), did, describe(now), does,
                                     earlier.block == now.block ? "with no barrier between"
                                                                : "and nothing orders two blocks"));
}

void Witness::settle_repeats() {
  for (const auto& [owner, data, at, before, earlier, now] : std::exchange(repeats, {})) {
    if (data[at] != before) report_race(owner, at, earlier, "writes", now, "writes");
  }
}

void SharedBytes::check(const Touch& earlier, const Touch& now, int64_t at, std::string_view did,
                        std::string_view does) const {
  if (!are_ordered(earlier, now)) witness_.report_race(owner_, at, earlier, did, now, does);
}

void SharedBytes::check_arrived(int64_t at, const Touch& now, std::string_view does) const {
  if (!bytes_[at].is_pending) return;
  witness_.has_race = true;
  throw Error(fmt::format("pending copy: {} {} byte {} of '{}' before {} has waited for its copy",
                          witness_.describe(now), does, at, label_of(owner_),
                          witness_.describe(bytes_[at].write)));
}

void SharedBytes::read(int64_t offset, int64_t count) {
  const Touch now = witness_.now();
  for (int64_t at = offset; at < offset + count; ++at) {
    History& history = bytes_[at];
    check_arrived(at, now, "reads");
    check(history.write, now, at, "writes", "reads");
    check(history.repeated, now, at, "writes", "reads");
    if (history.write.thread < 0 && !witness_.first_error) {
      witness_.first_error.emplace(
          now.where, fmt::format("uninitialised read: nothing has written byte {} of '{}'", at,
                                 label_of(owner_)));
    }
    auto& [last, by_other_thread, by_other_warp] = history.reads;
    if (last.thread != now.thread) by_other_thread = last;
    if (!share_warp(last, now)) by_other_warp = last;
    last = now;
    mark_live(history.write.phase, now.phase);
  }
}

void SharedBytes::write(int64_t offset, int64_t count, const char* data) {
  const Touch now = witness_.now();
  for (int64_t at = offset; at < offset + count; ++at) {
    History& history = bytes_[at];
    check_arrived(at, now, "writes");
    for (const Touch& earlier : {history.repeated, history.write}) {
      if (are_ordered(earlier, now)) continue;
      if (earlier.where.line != now.where.line) check(earlier, now, at, "writes", "writes");
      witness_.repeats.push_back({owner_, data, at, data[at], earlier, now});
      history.repeated = earlier;
    }
    for (const Touch& earlier : history.reads) check(earlier, now, at, "reads", "writes");
    history.write = now;
  }
  mark_live(now.phase, now.phase);
}

void SharedBytes::set_pending(int64_t offset, int64_t count, bool is_pending) {
  for (int64_t at = offset; at < offset + count; ++at) bytes_[at].is_pending = is_pending;
  mark_live(bytes_[offset].write.phase, witness_.now().phase);
}

void SharedBytes::mark_live(uint32_t first, uint32_t last) {
  if (live_since_.size() <= last) live_since_.resize(last + 1, UINT32_MAX);
  live_since_[last] = std::min(live_since_[last], first);
}

void SharedBytes::add_live_bytes(std::vector<int64_t>& phases) const {
  phases.resize(std::max(phases.size(), live_since_.size()));
  uint32_t since = UINT32_MAX;
  for (size_t phase = live_since_.size(); phase-- > 0;) {
    since = std::min(since, live_since_[phase]);
    if (since <= phase) phases[phase] += std::ssize(bytes_);
  }
}

}  // namespace tenon::interpreter
