// The entry's flat code that is bound to no thread yet, seen as nests of independent loops.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <tenon/analysis/accesses.hpp>
#include <tenon/draft/nests.hpp>
#include <vector>

#include <tenon/draft/gpu_card.hpp>
#include "cuda_schedule/passes.hpp"

namespace tenon::cuda_schedule {

using analysis::Counter;
using analysis::Counters;
using analysis::index_type;
using analysis::PerfectNest;
using analysis::points_of;
using analysis::stride_of;
using analysis::values_at;

// The number of points, or a guess if that is symbolic.
inline int64_t expected(const Counters& counters, int64_t otherwise = 2048) {
  return points_of(counters, kInt64).constant().value_or(otherwise);
}

// The number of the counters' point in row-major order: what `values_at` takes apart.
Node point_number(const Counters& counters, DType dtype);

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

  // The same if the statement, of which this is the nest, has no independent loop; else it stays.
  Node map_within_if_serial(Node statement, const PerfectNest& nest) {
    return nest.counters.empty() && can_steer(statement) ? map_within(statement) : statement;
  }

  // Its body may run for all values of the counters at once. No extent is negative.
  PerfectNest nest_of(Node statement);

  // Both bodies under the first one's counters, if that keeps every dependence.
  std::optional<PerfectNest> fused(const PerfectNest& first, const PerfectNest& second);

  // Whether only this code touches the storage, and only once in the storage's life.
  [[nodiscard]] bool is_private(Node pointer, Node code) const;

  // The allocation is dropped, once nothing uses it.
  void release(Node pointer) { released_.insert(pointer); }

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

 public:
  Effects effects{module_};
  analysis::Bounds bounds{entry_};
  std::optional<gpu::Card> card = gpu::card_of(module_);  // none if the module names none
};

}  // namespace tenon::cuda_schedule
