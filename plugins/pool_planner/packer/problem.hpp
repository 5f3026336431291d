// A packing problem as the algorithms see it.
#pragma once

#include <tenon/packer.h>

#include <cstdint>
#include <vector>

namespace tenon::packer {

// Time is counted in sections: stretches over which the set of live buffers does not change.
struct Span {
  uint32_t start;
  uint32_t stop;
};

struct Item {
  int64_t bytes = 0;
  int64_t alignment = 1;
  std::vector<Span> spans;  // in order, and apart; none if it takes no space
};

struct Problem {
  std::vector<Item> items;
  uint32_t section_count = 0;

  explicit Problem(const TenonPackProblem& given);

  // The most bytes that are live at once.
  [[nodiscard]] int64_t load() const;
};

using Offsets = std::vector<int64_t>;

int64_t height_of(const Problem& problem, const Offsets& offsets);

inline int64_t align_up(int64_t offset, int64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

// Largest first, each into the lowest hole that holds it.
Offsets first_fit(const Problem& problem);

// The same in order of birth, which suits a chain of layers: each lies opposite the one before.
Offsets first_fit_by_birth(const Problem& problem);

// Fills the lowest flat stretch with the longest-lived buffer that lies within it.
Offsets skyline(const Problem& problem);

}  // namespace tenon::packer
