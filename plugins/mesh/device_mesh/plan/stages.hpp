// A func as a series of loop nests, and for each the ways in which it may be split.
#pragma once

#include <optional>
#include <string>
#include <tenon/draft/nests.hpp>
#include <tenon/draft/search.hpp>
#include <tenon/sdk.hpp>
#include <vector>

#include "device_mesh/symbols.hpp"

namespace tenon::device_mesh {

struct Loop {
  Node counter;
  Range range;
  Node formula{};  // of a symbolic stop. The range is then only a typical one, from 0

  [[nodiscard]] bool may_repeat() const { return formula || range.size() > 1; }
};

// What is known of their counters.
analysis::Bounds bounds_of(const std::vector<Loop>& loops);

// An index as (the loops' scaled counters + something in `offset`) / divisor.
struct Index {
  std::vector<int64_t> scales;
  Range offset;
  int64_t divisor = 1;
  bool clamps = false;

  // Lets the offset stand for that loop's counter too.
  void absorb(size_t loop, Range counter);
};

// A buffer that a stage writes, or those reads of a buffer that move alike with the loops.
struct Operand {
  Node buffer;
  bool is_written = false;
  Nodes accesses;
  std::vector<Index> indices;
};

// How a loop may be spread over devices.
struct Split {
  bool is_allowed = false;
  bool reduces = false;      // each device gets a partial result
  Range domain;              // its iterations, and as many more as it takes to cover what it writes
  std::vector<size_t> dims;  // for each operand that is written, where the counter picks a slab
};

// An update that is a stage's only statement, and that devices can reduce together.
struct Reduction {
  analysis::Update update;
  int32_t operation = 0;  // as the collectives number it

  // A float min(out, x) takes the x that follows a NaN, and so forgets all before that NaN: its
  // result depends on the order of the terms. min(x, out) passes over a NaN instead.
  bool forgets_at_nan = false;
};

struct Stage {
  std::string name;
  TenonLocation location{};
  Nodes constants;  // the declarations that come first
  std::vector<Loop> loops;
  Node body;
  Node start_value;  // that the output is filled with first; taking it many times does no harm

  std::vector<Operand> operands;
  std::vector<Split> splits;
  std::optional<Reduction> reduction;
  std::vector<Nodes> linear_in;  // sets of buffers whose partial sums give a partial sum
  std::vector<std::string> obstacles;

  // Instead of all of the above but the operands: a func to call as it is.
  Node callee;
  Nodes scalars;
};

struct Stages {
  Nodes buffers;  // the tensors' parameters, then the func's own
  std::vector<Stage> stages;
  Nodes checks{};  // asserts about the symbols
};

// For a call with tensors of these shapes, of which the first `input_count` are only read.
Stages stages_of(Func function, const Nodes& shapes, size_t input_count, const Nodes& scalars,
                 const Symbols& symbols);
Stages as_one_stage(Func function, size_t tensor_count, size_t input_count, const Nodes& scalars);

// Fills in a stage's operands and rules from its loops and body.
void derive_rules(Stage& stage, const Nodes& buffers);

// A body that is one store, perhaps under a condition.
Store only_store(Node body);
std::optional<Reduction> reduction_in(Node body);

// Makes an update's minimum or maximum a NaN from the first one that it meets.
Node keeping_nan(Node body);

}  // namespace tenon::device_mesh
