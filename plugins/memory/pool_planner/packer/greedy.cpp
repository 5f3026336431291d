#include "pool_planner/packer/greedy.hpp"

#include <numeric>
#include <random>

#include "pool_planner/packer/occupancy.hpp"

namespace tenon::pool_planner::packer {
namespace {

std::vector<int64_t> count_conflicts(const Problem& problem) {
  std::vector<int64_t> started(problem.section_count + 1);  // before each section
  std::vector<int64_t> stopped(problem.section_count + 1);
  for (const Item& item : problem.items) {
    if (item.piece_count == 0) continue;
    ++started[item.start + 1];
    ++stopped[item.stop];
  }
  std::partial_sum(started.begin(), started.end(), started.begin());
  std::partial_sum(stopped.begin(), stopped.end(), stopped.begin());
  std::vector<int64_t> counts;
  counts.reserve(problem.items.size());
  for (const Item& item : problem.items)
    counts.push_back(started[item.stop] - stopped[item.start] - 1);
  return counts;
}

Order by_size_then_conflicts(const Problem& problem) {
  const std::vector<int64_t> conflicts = count_conflicts(problem);
  return order_by(problem, [&](Index index) {
    return std::pair(problem.items[index].bytes, conflicts[index]);
  });
}

Offsets stack(const Problem& problem, const Order& order) {
  Offsets offsets = problem.initial_offsets();
  Occupancy taken(problem);
  for (const Index index : order) taken.put(index, offsets[index] = taken.above_all(index));
  return offsets;
}

}  // namespace

Offsets first_fit(const Problem& problem, const Order& order, Budget& budget,
                  const Offsets& given) {
  // Past this, the holes are so many that looking through them would take quadratic time.
  const int64_t most_work = 100'000'000 + 20'000 * std::ssize(order);
  Offsets offsets = problem.initial_offsets();
  Occupancy taken(problem);
  for (size_t position = 0; position < order.size(); ++position) {
    const Index index = order[position];
    offsets[index] = position < given.size()    ? given[position]
                     : taken.work() < most_work ? taken.lowest_hole(index)
                                                : taken.above_all(index);
    taken.put(index, offsets[index]);
  }
  budget.spend(taken.work() + 300 * std::ssize(order));
  return offsets;
}

Offsets greedy_by_size(const Problem& problem) {
  return stack(problem, by_size_then_conflicts(problem));
}

Offsets greedy_by_conflicts(const Problem& problem) {
  const std::vector<int64_t> conflicts = count_conflicts(problem);
  return stack(problem, order_by(problem, [&](Index index) {
                 return std::pair(conflicts[index], problem.items[index].bytes);
               }));
}

// Swaps two items of the order near one that touches the top, and keeps what is no worse.
Offsets hill_climb(const Problem& problem, int64_t goal, Budget& budget) {
  constexpr int kRounds = 500;
  Order order = by_size_then_conflicts(problem);
  Offsets best = first_fit(problem, order, budget);
  std::mt19937_64 random;
  const auto pick_position = [&](auto is_eligible) {
    std::vector<size_t> positions;
    for (size_t position = 0; position < order.size(); ++position) {
      if (is_eligible(order[position])) positions.push_back(position);
    }
    return positions.empty() ? 0 : positions[random() % positions.size()];
  };
  const auto pick_neighbour = [&](size_t position) {
    const Item& item = problem.items[order[position]];
    return pick_position([&](Index other) {
      return problem.items[other].start < item.stop && item.start < problem.items[other].stop;
    });
  };
  for (int round = 0; round < kRounds && !order.empty() && !budget.is_spent(); ++round) {
    const int64_t height = problem.height_of(best);
    if (height <= goal) break;
    const size_t first = pick_neighbour(pick_position(
        [&](Index index) { return best[index] + problem.items[index].bytes == height; }));
    const size_t second = pick_neighbour(first);
    std::swap(order[first], order[second]);
    Offsets tried = first_fit(problem, order, budget);
    if (problem.height_of(tried) <= height) {
      best = std::move(tried);
    } else {
      std::swap(order[first], order[second]);
    }
  }
  return best;
}

}  // namespace tenon::pool_planner::packer
