// Picks one choice at each node of a graph so that the costs of nodes and edges sum to the least:
// the partitioned boolean quadratic problem, solved by taking out one node at a time.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <vector>

namespace tenon::device_mesh {

// Time and memory are priced in bytes too. Work only breaks ties.
struct Cost {
  double bytes = 0;
  double work = 0;

  friend Cost operator+(Cost a, Cost b) { return {a.bytes + b.bytes, a.work + b.work}; }
  friend bool operator<(Cost a, Cost b) {
    return a.bytes < b.bytes || (a.bytes == b.bytes && a.work < b.work);
  }
};

using Costs = std::vector<Cost>;

class Pbqp {
 public:
  size_t add_node(Costs costs);

  // `costs` has a row for each choice of `a`.
  void add_edge(size_t a, size_t b, const Costs& costs);

  struct Solution {
    std::vector<size_t> choices;
    bool is_optimal = true;  // false if a node had too many neighbours, and was guessed
  };
  Solution solve() &&;

 private:
  // Nodes in ascending order. Their choices are combined in row-major order.
  using Scope = std::vector<size_t>;

  // A node's best choice for each combination of the neighbours that it had when it left.
  struct Removal {
    size_t node;
    Scope neighbours;
    std::vector<size_t> best;
  };

  struct Vertex {
    Costs costs;
    std::set<size_t> neighbours;
    std::set<Scope> scopes;  // of its tables
  };

  // A table with a column for each choice of one node, and a row for each combination of the rest.
  struct Rows {
    Scope others;
    Costs costs;
  };

  [[nodiscard]] size_t choices(size_t node) const { return nodes_[node].costs.size(); }
  [[nodiscard]] size_t combinations(const Scope& scope) const;
  [[nodiscard]] size_t number_of_picked(const Scope& scope) const;
  bool pick_next(const Scope& scope);

  void add_table(const Scope& scope, const Costs& costs);
  std::vector<Rows> take_tables(size_t node);
  [[nodiscard]] bool is_cheap_to_fold(size_t node) const;
  Removal fold(size_t node);
  Removal guess(size_t node);

  std::vector<Vertex> nodes_;
  std::map<Scope, Costs> tables_;
  std::vector<size_t> picked_;  // a choice for each node: all 0, except while a scope is walked
};

}  // namespace tenon::device_mesh
