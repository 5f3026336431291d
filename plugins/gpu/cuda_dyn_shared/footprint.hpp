// Which thread touches which byte. Indices and guards are evaluated for every thread and every
// value of the counters that they use. What is not known, such as the counter of a loop whose
// bounds are symbolic, is followed modulo some number, so `c * 128 + t` still belongs to thread t
// alone.
#pragma once

#include <map>
#include <memory>

#include "cuda_dyn_shared/flow.hpp"
#include "cuda_dyn_shared/residues.hpp"

namespace tenon::cuda_dyn_shared {

enum class Verdict : uint8_t { kNever, kPerhaps, kSurely };

// How the second of two sites comes after the first.
struct Distance {
  std::optional<size_t> loop;  // the outermost uniform loop that repeats between them
  bool is_far = false;         // more than once

  friend auto operator<=>(const Distance&, const Distance&) = default;
};

class Footprints {
 public:
  explicit Footprints(const Flow& flow);
  Footprints(const Footprints&) = delete;
  Footprints& operator=(const Footprints&) = delete;
  ~Footprints();

  // Whether two different threads touch one byte at these sites of one storage.
  Verdict meet(size_t first, size_t second, const Distance& distance);

  // Whether these integers are the same whenever the site touches the same byte.
  static bool follow_from_address(const Flow& flow, size_t site, const Nodes& integers);

  // Marks the bytes that a site may touch; false if they cannot be listed.
  bool mark_possible(size_t site, std::vector<bool>& bytes);

  // Unmarks those that it surely writes whenever its outermost `depth` frames are entered.
  void unmark_written(size_t site, size_t depth, std::vector<bool>& bytes);

 private:
  class Walk;
  using Counters = std::map<size_t, Residue>;  // by frame

  struct Footprint {
    int64_t modulus = 0;
    std::vector<int32_t> owners;  // for each byte, modulo the modulus unless that is 0
    bool is_exact = true;
  };

  static Verdict overlap(const Footprint& a, const Footprint& b);
  Walk& walk_of(size_t site);
  const Footprint& footprint(size_t site, Counters fixed);
  Verdict meet_within(size_t first, size_t second, const Distance& distance, size_t depth,
                      Counters fixed, int64_t& budget);

  const Flow& flow_;
  int64_t iteration_work_ = 0;  // spent on footprints of single iterations
  std::vector<std::unique_ptr<Walk>> walks_;
  std::map<std::pair<size_t, Counters>, Footprint> footprints_;
  std::map<std::tuple<size_t, size_t, Distance>, Verdict> verdicts_;
};

}  // namespace tenon::cuda_dyn_shared
