// Watches global memory during one launch. Nothing orders two blocks, and within a block only
// barriers order two threads. A write that leaves the bytes as they were races with nothing before
// it, since kernels often let all threads store one result.
#pragma once

#include <unordered_map>

#include "interpreter/shared_bytes.hpp"

namespace tenon::interpreter {

class GlobalBytes {
 public:
  // Bytes of one storage, at an offset from its `data`.
  struct Range {
    Node owner;
    const char* data;
    int64_t offset;
    int64_t count;
  };

  void enter(Witness& block) { witness_ = &block; }
  void read(const Range& range);
  void write(const Range& range);  // before the bytes change

  // Throws if a write that was not ordered has changed its bytes. Call it when a thread pauses.
  void settle();

 private:
  static constexpr int64_t kPageBytes = 256;

  // A Touch in less room, as there are several for each element.
  struct Mark {
    uint32_t moment = 0;  // 0 if there is none
    uint32_t line = 0;
  };

  // Enough of many accesses to find one that is not ordered before the next.
  struct Trail {
    Mark first;
    Mark last;
    Mark by_other_thread;
    Mark by_other_warp;
  };

  struct History {
    Trail reads;
    Trail writes;
    bool is_agreed = false;  // several threads wrote the last value, and each may read it back
  };

  struct Page {
    int64_t unit = kPageBytes;  // the bytes that have so far been accessed only together
    std::vector<History> units{1};
  };

  struct Suspect {
    Range range;
    std::string before;
    Touch earlier;
    std::string_view did;
    Touch now;
  };

  template <typename Each>
  void for_each_unit(const Range& range, const Each& each);
  Mark mark(const Touch& now);
  void extend(Trail& trail, Mark now) const;
  [[nodiscard]] Touch touch_of(Mark mark) const;
  [[nodiscard]] std::optional<Touch> unordered_in(const Trail& trail, const Touch& now) const;

  Witness* witness_ = nullptr;
  std::vector<Touch> moments_{1};  // a thread between two barriers
  std::unordered_map<const char*, Page> pages_;
  std::vector<Suspect> suspects_;
};

}  // namespace tenon::interpreter
