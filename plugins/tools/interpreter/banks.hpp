// A model of shared memory's 32 banks of 4 bytes. A pass serves 128 bytes of an instruction: all
// lanes of a warp up to 4 bytes each, half of them at 8, and a quarter at 16. Different words of
// one bank in a pass conflict, and each costs another turn. The nth time that each lane reaches an
// instruction between two barriers counts as one time for the warp.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::interpreter {

class Banks {
 public:
  // An instruction, and which piece of its vector.
  using Site = std::pair<size_t, int>;

  void note(Site site, size_t thread, int64_t offset, int64_t bytes) {
    Visits& visits = visits_[{site, thread / gpu::kWarpSize}];
    visits.bytes = bytes;
    visits.offsets[thread % gpu::kWarpSize].push_back(offset);
  }

  // Adds up all that was noted, and forgets it.
  void settle(int64_t& passes, int64_t& conflicts) {
    for (const auto& [key, visits] : visits_) {
      const int64_t lanes =
          std::clamp<int64_t>(kBanks * kWordBytes / visits.bytes, 1, gpu::kWarpSize);
      for (int64_t first = 0; first < gpu::kWarpSize; first += lanes) {
        for (size_t time = 0;; ++time) {
          const int64_t turns = turns_of(visits, first, lanes, time);
          if (turns == 0) break;
          ++passes;
          conflicts += turns - 1;
        }
      }
    }
    visits_.clear();
  }

 private:
  static constexpr int64_t kBanks = 32;
  static constexpr int64_t kWordBytes = 4;

  struct Visits {
    int64_t bytes = 1;
    std::array<std::vector<int64_t>, gpu::kWarpSize> offsets;  // of each lane, in order
  };

  // 0 if none of these lanes came so often.
  static int64_t turns_of(const Visits& visits, int64_t first, int64_t lanes, size_t time) {
    std::vector<int64_t> words;
    for (int64_t lane = first; lane < std::min<int64_t>(first + lanes, gpu::kWarpSize); ++lane) {
      if (time >= visits.offsets[lane].size()) continue;
      const int64_t offset = visits.offsets[lane][time];
      for (int64_t word = offset / kWordBytes; word * kWordBytes < offset + visits.bytes; ++word)
        words.push_back(word);
    }
    std::sort(words.begin(), words.end());
    words.erase(std::unique(words.begin(), words.end()), words.end());
    std::array<int64_t, kBanks> turns{};
    for (const int64_t word : words) ++turns[word % kBanks];
    return *std::max_element(turns.begin(), turns.end());
  }

  std::map<std::pair<Site, size_t>, Visits> visits_;  // by warp
};

}  // namespace tenon::interpreter
