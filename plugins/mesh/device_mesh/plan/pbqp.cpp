#include "device_mesh/plan/pbqp.hpp"

#include <algorithm>

namespace tenon::device_mesh {

size_t Pbqp::add_node(Costs costs) {
  nodes_.push_back({std::move(costs), {}, {}});
  picked_.push_back(0);
  return nodes_.size() - 1;
}

void Pbqp::add_edge(size_t a, size_t b, const Costs& costs) {
  Scope scope{std::min(a, b), std::max(a, b)};
  std::erase_if(scope, [&](size_t node) { return choices(node) == 1; });
  if (a < b) return add_table(scope, costs);
  Costs transposed;
  transposed.reserve(costs.size());
  for (size_t column = 0; column < choices(b); ++column) {
    for (size_t row = 0; row < choices(a); ++row)
      transposed.push_back(costs[row * choices(b) + column]);
  }
  add_table(scope, transposed);
}

size_t Pbqp::combinations(const Scope& scope) const {
  size_t count = 1;
  for (const size_t node : scope) count *= choices(node);
  return count;
}

size_t Pbqp::number_of_picked(const Scope& scope) const {
  size_t number = 0;
  for (const size_t node : scope) number = number * choices(node) + picked_[node];
  return number;
}

// False after the last combination.
bool Pbqp::pick_next(const Scope& scope) {
  for (size_t index = scope.size(); index-- > 0;) {
    if (++picked_[scope[index]] < choices(scope[index])) return true;
    picked_[scope[index]] = 0;
  }
  return false;
}

void Pbqp::add_table(const Scope& scope, const Costs& costs) {
  if (scope.empty()) return;
  Costs& sum = scope.size() == 1 ? nodes_[scope[0]].costs : tables_[scope];
  sum.resize(costs.size());
  for (size_t entry = 0; entry < costs.size(); ++entry) sum[entry] = sum[entry] + costs[entry];
  if (scope.size() == 1) return;
  for (const size_t node : scope) {
    nodes_[node].scopes.insert(scope);
    nodes_[node].neighbours.insert(scope.begin(), scope.end());
    nodes_[node].neighbours.erase(node);
  }
}

// Takes the node out of the graph.
std::vector<Pbqp::Rows> Pbqp::take_tables(size_t node) {
  std::vector<Rows> taken;
  for (const Scope& scope : nodes_[node].scopes) {
    const Costs table = std::move(tables_.extract(scope).mapped());
    Rows& rows = taken.emplace_back(Rows{scope, {}});
    std::erase(rows.others, node);
    for (const size_t other : rows.others) {
      nodes_[other].scopes.erase(scope);
      nodes_[other].neighbours.erase(node);
    }
    const size_t stride = combinations({std::ranges::find(scope, node) + 1, scope.end()});
    rows.costs.reserve(table.size());
    do {
      const size_t first = number_of_picked(scope);
      for (size_t choice = 0; choice < choices(node); ++choice)
        rows.costs.push_back(table[first + choice * stride]);
    } while (pick_next(rows.others));
  }
  return taken;
}

bool Pbqp::is_cheap_to_fold(size_t node) const {
  constexpr double kMostCombinations = 1 << 16;
  auto count = static_cast<double>(choices(node));
  for (const size_t neighbour : nodes_[node].neighbours)
    count *= static_cast<double>(choices(neighbour));
  return nodes_[node].neighbours.size() <= 2 || count <= kMostCombinations;
}

// Exact: the neighbours get a table of what the node's best answer to them costs.
Pbqp::Removal Pbqp::fold(size_t node) {
  Removal removal{node, {nodes_[node].neighbours.begin(), nodes_[node].neighbours.end()}, {}};
  const std::vector<Rows> tables = take_tables(node);
  Costs least;
  Costs totals;
  do {
    totals = nodes_[node].costs;
    for (const Rows& rows : tables) {
      const Cost* const row = &rows.costs[number_of_picked(rows.others) * totals.size()];
      for (size_t choice = 0; choice < totals.size(); ++choice)
        totals[choice] = totals[choice] + row[choice];
    }
    const size_t best = std::min_element(totals.begin(), totals.end()) - totals.begin();
    removal.best.push_back(best);
    least.push_back(totals[best]);
  } while (pick_next(removal.neighbours));
  add_table(removal.neighbours, least);
  return removal;
}

// Takes the choice that is best if the nodes of each table could answer it as they like.
Pbqp::Removal Pbqp::guess(size_t node) {
  const size_t count = choices(node);
  const std::vector<Rows> tables = take_tables(node);
  Costs hopes = nodes_[node].costs;
  for (const Rows& rows : tables) {
    Costs lowest(count);
    size_t first = 0;
    do {
      Cost answer;
      for (const size_t other : rows.others) answer = answer + nodes_[other].costs[picked_[other]];
      for (size_t choice = 0; choice < count; ++choice) {
        const Cost cost = rows.costs[first + choice] + answer;
        if (first == 0 || cost < lowest[choice]) lowest[choice] = cost;
      }
      first += count;
    } while (pick_next(rows.others));
    for (size_t choice = 0; choice < count; ++choice)
      hopes[choice] = hopes[choice] + lowest[choice];
  }
  const size_t best = std::min_element(hopes.begin(), hopes.end()) - hopes.begin();
  for (const Rows& rows : tables) {
    Costs column;
    for (size_t entry = best; entry < rows.costs.size(); entry += count)
      column.push_back(rows.costs[entry]);
    add_table(rows.others, column);
  }
  return {node, {}, {best}};
}

Pbqp::Solution Pbqp::solve() && {
  bool is_optimal = true;
  const auto ranked = [&](size_t node) { return std::pair(nodes_[node].neighbours.size(), node); };
  std::set<std::pair<size_t, size_t>> by_degree;
  for (size_t node = 0; node < nodes_.size(); ++node) by_degree.insert(ranked(node));
  std::vector<Removal> removals;
  while (!by_degree.empty()) {
    const bool is_exact = is_cheap_to_fold(by_degree.begin()->second);
    const auto next =
        is_exact ? by_degree.begin() : by_degree.lower_bound({by_degree.rbegin()->first, 0});
    const size_t node = by_degree.extract(next).value().second;
    for (const size_t neighbour : nodes_[node].neighbours) by_degree.erase(ranked(neighbour));
    removals.push_back(is_exact ? fold(node) : guess(node));
    is_optimal = is_optimal && is_exact;
    for (const size_t neighbour : nodes_[node].neighbours) by_degree.insert(ranked(neighbour));
  }
  for (auto removal = removals.rbegin(); removal != removals.rend(); ++removal)
    picked_[removal->node] = removal->best[number_of_picked(removal->neighbours)];
  return {std::move(picked_), is_optimal};
}

}  // namespace tenon::device_mesh
