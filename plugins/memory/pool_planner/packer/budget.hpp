// Searches are bounded by work, not by the clock, so that builds repeat. A unit is about a
// nanosecond.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tenon/call.hpp>

namespace tenon::pool_planner::packer {

class Budget {
 public:
  explicit Budget(int64_t total) : total_(total) {}

  void spend(int64_t work) {
    constexpr int64_t kBetweenReports = 200'000'000;
    spent_ += work;
    if (spent_ - reported_ < kBetweenReports || spent_ >= total_) return;
    reported_ = spent_;
    if (!keep_going(static_cast<double>(spent_) / static_cast<double>(total_))) total_ = 0;
  }

  [[nodiscard]] int64_t spent() const { return spent_; }
  [[nodiscard]] bool is_spent() const { return spent_ >= total_; }

  // For an attempt that may go on until `spent()` is `limit`.
  [[nodiscard]] bool is_past(int64_t limit) const { return spent_ >= std::min(limit, total_); }

 private:
  int64_t total_;
  int64_t spent_ = 0;
  int64_t reported_ = 0;
};

enum class Outcome { kFound, kImpossible, kUnknown };

}  // namespace tenon::pool_planner::packer
