// The way to the `tenon.packer` service. An outsider may provide it, so each plan is checked here
// by a sweep that shares nothing with any packer.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon::support {

// [start, stop)
struct Lifetime {
  int64_t start = 0;
  int64_t stop = 0;
};

struct PackItem {
  int64_t bytes = 0;
  int64_t alignment = 1;
  std::vector<Lifetime> lifetimes;
};

struct Packing {
  std::vector<int64_t> offsets;
  int64_t height = 0;
  int64_t lower_bound = 0;
};

// An empty algorithm is the packer's best.
Packing pack(const std::vector<PackItem>& items, std::string_view algorithm = {});

}  // namespace tenon::support
