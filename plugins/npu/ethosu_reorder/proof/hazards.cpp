// Replays the two queues of one stream. Its stop lets both run empty.
#include <fmt/core.h>

#include <deque>

#include "ethosu_reorder/proof/proof.hpp"
#include "ethosu_reorder/proof/traffic.hpp"

namespace tenon::ethosu_reorder::proof {
namespace {

// A copy has one run each way, so trying every pair is cheap.
std::optional<int64_t> shared_byte(const Runs& some, const Runs& others) {
  for (const auto& [a, a_length] : some) {
    for (const auto& [b, b_length] : others) {
      if (std::max(a, b) < std::min(a + a_length, b + b_length)) return std::max(a, b);
    }
  }
  return std::nullopt;
}

}  // namespace

Fault find_hazard(const Stream& stream) {
  using Jobs = std::deque<std::pair<const Operation*, Traffic>>;
  Jobs copies;
  Jobs kernels;
  const auto finish_all_but = [](Jobs& jobs, std::optional<int> count) {
    while (count && std::ssize(jobs) > *count) jobs.pop_front();
  };
  for (const Operation& operation : stream.operations) {
    finish_all_but(copies, operation.copy_wait);
    finish_all_but(kernels, operation.kernel_wait);
    Traffic own = traffic_of(operation, stream.npu);
    for (const auto& [earlier, theirs] : operation.is_copy() ? kernels : copies) {
      std::optional<int64_t> byte = shared_byte(own.reads, theirs.writes);
      if (!byte) byte = shared_byte(own.writes, theirs.reads);
      if (!byte) byte = shared_byte(own.writes, theirs.writes);
      if (!byte) continue;
      return fmt::format("hazard: {} may start before {} has ended, and they share {}",
                         describe(operation), describe(*earlier), describe(*byte));
    }
    (operation.is_copy() ? copies : kernels).emplace_back(&operation, std::move(own));
    finish_all_but(copies, stream.npu.is_u65 ? 2 : 1);
    finish_all_but(kernels, 2);
  }
  return std::nullopt;
}

}  // namespace tenon::ethosu_reorder::proof
