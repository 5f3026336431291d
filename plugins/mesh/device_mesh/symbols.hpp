// The extents that only a run knows, such as a batch or a length, and the formulas made of them.
#pragma once

#include <span>
#include <tenon/sdk.hpp>

#include "device_mesh/layout.hpp"

namespace tenon::device_mesh {

class Symbols {
 public:
  Symbols() = default;

  // `settings` are texts NAME=NUMBER: the values for which layouts are chosen.
  Symbols(Graph graph, Node settings);

  // In the order of a run's extents.
  [[nodiscard]] const Nodes& variables() const { return variables_; }

  // Whether it is integer arithmetic on the symbols and on constants.
  [[nodiscard]] bool is_formula(Node expression) const;

  // Whether it is one that has a symbol.
  [[nodiscard]] bool varies(Node expression) const;

  // At least 1, unless it is a literal. It may guide a choice, but it proves nothing.
  [[nodiscard]] int64_t typical(Node formula) const;

  // As literals, for a schedule.
  [[nodiscard]] Node written(Node formula) const;

 private:
  Nodes variables_;
  Shape typical_;
};

int64_t value_of(Node written, std::span<const int64_t> extents);

// Whether two extents, or two lists of them, are equal whatever the symbols are.
bool are_always_equal(Node a, Node b);

}  // namespace tenon::device_mesh
