// Algorithms that place one item after another. Each gives a valid plan for any problem.
#pragma once

#include <algorithm>

#include "pool_planner/packer/budget.hpp"
#include "pool_planner/packer/problem.hpp"

namespace tenon::pool_planner::packer {

// The movable items by a falling key; ties stay in their order.
template <typename Key>
Order order_by(const Problem& problem, Key key) {
  std::vector<std::pair<decltype(key(Index{})), Index>> keyed;
  for (const Index index : problem.movable()) keyed.emplace_back(key(index), ~index);
  std::sort(keyed.rbegin(), keyed.rend());
  Order order;
  order.reserve(keyed.size());
  for (const auto& entry : keyed) order.push_back(~entry.second);
  return order;
}

// Each into the lowest hole that holds it. The first few of the order go to `given` offsets.
Offsets first_fit(const Problem& problem, const Order& order, Budget& budget,
                  const Offsets& given = {});

// Fills the lowest flat stretch with the longest-lived item, then the largest, within it.
Offsets skyline(const Problem& problem, Budget& budget);

// The rules of TVM's planner. The first two put each item above all that it conflicts with.
Offsets greedy_by_size(const Problem& problem);
Offsets greedy_by_conflicts(const Problem& problem);
Offsets hill_climb(const Problem& problem, int64_t goal, Budget& budget);

}  // namespace tenon::pool_planner::packer
