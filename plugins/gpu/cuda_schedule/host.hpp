// The entry's flat code that is bound to no thread yet, seen as nests of independent loops.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <tenon/analysis/accesses.hpp>
#include <vector>

#include "cuda_schedule/passes.hpp"

namespace tenon::cuda_schedule {

// Counts from 0. The extent is not negative.
struct Counter {
  Node var;
  Node extent;
};

using Counters = std::vector<Counter>;

// The body may run for all values of the counters at once.
struct Nest {
  Counters counters;
  Node body;

  // With only the outer `depth` counters: the others are loops again.
  [[nodiscard]] Nest outer(size_t depth) const;
};

// int32 if their number of points is a constant that leaves room for rounding up, else int64.
DType index_type(const Counters& counters);
Node points_of(const Counters& counters, DType dtype);

// The counters' values at a point, numbered in row-major order. With `lanes`, which must divide the
// last extent, it is the number of a run of points, and `lane` picks one of these.
Substitution values_at(const Counters& counters, Node point, int lanes = 1, Node lane = {});

// A new variable of the same name and element type.
Node in_scope(Node pointer, std::string_view scope);

class Host {
 public:
  // Gets neighbouring statements that touch memory, and gives what takes their place.
  using Mapper = std::function<Node(Host&, std::span<const Node>)>;

  Host(Node module, Mapper mapper);

  // The module with all such statements mapped.
  Node map();

  // Whether it is a loop or a branch whose course depends on no memory.
  bool can_steer(Node statement);

  // Maps the statements inside such a one, which stays on the host.
  Node map_within(Node statement);

  Nest nest_of(Node statement);

  // Both bodies under the first one's counters, if that keeps every dependence.
  std::optional<Nest> fused(const Nest& first, const Nest& second);

  // Whether only this code touches the storage, and only once in the storage's life.
  [[nodiscard]] bool is_private(Node pointer, Node code) const;

  // The allocation is dropped, once nothing uses it.
  void release(Node pointer) { released_.insert(pointer); }

  Effects effects;
  analysis::Bounds bounds;

 private:
  Node map_sequence(Node statements);
  bool is_independent(Node loop);

  Node module_;
  Func entry_;
  Mapper mapper_;
  analysis::Dependences dependences_;
  std::unordered_map<Node, int64_t> mentions_;
  NodeSet allocated_here_;
  NodeSet released_;
  Substitution promoted_;
};

}  // namespace tenon::cuda_schedule
