// The pools, and those in which each piece of storage may lie.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/liveness.hpp"

namespace tenon::planner {

struct Pool {
  Node info;
  std::string name;
  bool is_constant = false;
  std::optional<int64_t> capacity;
  int64_t alignment = 1;  // of everything in it
};

struct Candidates {
  std::vector<Pool> pools;
  std::vector<std::vector<size_t>> of_storage;  // most preferred first; never empty
};

Candidates find_candidates(Node module, const std::vector<Storage>& storages);

}  // namespace tenon::planner
