// The pools, and those in which each piece of storage may lie.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pool_planner/planner/liveness.hpp"

namespace tenon::pool_planner {

struct Pool {
  Node info;
  std::string name;
  bool is_constant = false;
  std::optional<int64_t> capacity;
  int64_t alignment = 1;        // of everything in it
  bool is_only_to_fit = false;  // any height within the capacity will do
};

struct Candidate {
  size_t pool;
  double cost;  // modelled cycles, or else bytes times the position in the order of preference
};

struct Candidates {
  std::vector<Pool> pools;
  std::vector<std::vector<Candidate>> of_storage;  // cheapest first; never empty
  bool costs_are_cycles = false;
};

std::vector<Pool> declared_pools(Node module);

Candidates find_candidates(Node module, const std::vector<Storage>& storages);

}  // namespace tenon::pool_planner
