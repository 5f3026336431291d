#include "device_mesh/plan/pbqp.hpp"

#include <algorithm>
#include <set>

namespace tenon::device_mesh {

size_t Pbqp::add_node(Costs costs) {
  nodes_.push_back({std::move(costs), {}});
  return nodes_.size() - 1;
}

void Pbqp::add_edge(size_t a, size_t b, const Costs& costs) {
  const size_t rows = choices(a);
  const size_t columns = choices(b);
  if (rows == 1 || columns == 1) {
    Costs& own = nodes_[rows == 1 ? b : a].costs;
    for (size_t choice = 0; choice < own.size(); ++choice)
      own[choice] = own[choice] + costs[choice];
    return;
  }
  Costs& at_b = nodes_[b].edges[a];
  Costs& at_a = nodes_[a].edges[b];
  at_b.resize(costs.size());
  at_a.resize(costs.size());
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      Cost& sum = at_b[row * columns + column];
      at_a[column * rows + row] = sum = sum + costs[row * columns + column];
    }
  }
}

// Exact for a node with at most two neighbours. A missing one counts as having a single choice.
Pbqp::Removal Pbqp::fold(size_t node) {
  const size_t count = choices(node);
  Removal removal{node, {}, {}};
  std::vector<Costs> edges;
  for (auto& [neighbour, costs] : nodes_[node].edges) {
    removal.neighbours.push_back(neighbour);
    edges.push_back(std::move(costs));
    nodes_[neighbour].edges.erase(node);
  }
  edges.resize(2, Costs(count));
  Costs least;
  Costs partial(count);
  for (size_t first = 0; first < edges[0].size(); first += count) {
    for (size_t choice = 0; choice < count; ++choice) {
      partial[choice] = nodes_[node].costs[choice] + edges[0][first + choice];
    }
    for (size_t second = 0; second < edges[1].size(); second += count) {
      size_t best = 0;
      Cost lowest = partial[0] + edges[1][second];
      for (size_t choice = 1; choice < count; ++choice) {
        const Cost cost = partial[choice] + edges[1][second + choice];
        if (!(cost < lowest)) continue;
        lowest = cost;
        best = choice;
      }
      least.push_back(lowest);
      removal.best.push_back(best);
    }
  }
  if (removal.neighbours.size() == 2) add_edge(removal.neighbours[0], removal.neighbours[1], least);
  for (size_t choice = 0; removal.neighbours.size() == 1 && choice < least.size(); ++choice) {
    Cost& cost = nodes_[removal.neighbours[0]].costs[choice];
    cost = cost + least[choice];
  }
  return removal;
}

// Takes the choice that is best if each neighbour could answer it as it likes.
Pbqp::Removal Pbqp::guess(size_t node) {
  const size_t count = choices(node);
  Costs hopes = nodes_[node].costs;
  for (const auto& [neighbour, costs] : nodes_[node].edges) {
    for (size_t choice = 0; choice < count; ++choice) {
      Cost lowest = costs[choice] + nodes_[neighbour].costs[0];
      for (size_t answer = 1; answer < choices(neighbour); ++answer) {
        lowest = std::min(lowest, costs[answer * count + choice] + nodes_[neighbour].costs[answer]);
      }
      hopes[choice] = hopes[choice] + lowest;
    }
  }
  const size_t best = std::min_element(hopes.begin(), hopes.end()) - hopes.begin();
  for (const auto& [neighbour, costs] : nodes_[node].edges) {
    Costs& answers = nodes_[neighbour].costs;
    for (size_t answer = 0; answer < answers.size(); ++answer) {
      answers[answer] = answers[answer] + costs[answer * count + best];
    }
    nodes_[neighbour].edges.erase(node);
  }
  return {node, {}, {best}};
}

Pbqp::Solution Pbqp::solve() && {
  Solution solution{std::vector<size_t>(nodes_.size())};
  std::set<std::pair<size_t, size_t>> by_degree;
  for (size_t node = 0; node < nodes_.size(); ++node)
    by_degree.emplace(nodes_[node].edges.size(), node);
  std::vector<Removal> removals;
  while (!by_degree.empty()) {
    const bool is_exact = by_degree.begin()->first <= 2;
    const auto next =
        is_exact ? by_degree.begin() : by_degree.lower_bound({by_degree.rbegin()->first, 0});
    const size_t node = by_degree.extract(next).value().second;
    std::vector<size_t> neighbours;
    for (const auto& [neighbour, costs] : nodes_[node].edges) {
      by_degree.erase({nodes_[neighbour].edges.size(), neighbours.emplace_back(neighbour)});
    }
    removals.push_back(is_exact ? fold(node) : guess(node));
    solution.is_optimal = solution.is_optimal && is_exact;
    nodes_[node].edges.clear();
    for (const size_t neighbour : neighbours)
      by_degree.emplace(nodes_[neighbour].edges.size(), neighbour);
  }
  for (auto removal = removals.rbegin(); removal != removals.rend(); ++removal) {
    size_t entry = 0;
    for (const size_t neighbour : removal->neighbours) {
      entry = entry * choices(neighbour) + solution.choices[neighbour];
    }
    solution.choices[removal->node] = removal->best[entry];
  }
  return solution;
}

}  // namespace tenon::device_mesh
