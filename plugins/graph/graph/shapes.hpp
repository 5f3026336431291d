// Fixing the free axes of an entry's inputs.
#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// New shapes, for some of the entry's parameters.
using Shapes = std::vector<std::pair<Node, Shape>>;

// From the option `shapes`.
Shapes shapes_in_options(Node entry);

// A symbol that a shape fixes is fixed wherever it stands. `are_symbols_shared` is false for a
// format whose names for free axes are only hints: one input may then differ from another.
Node with_shapes(Node entry, const Shapes& shapes, bool are_symbols_shared);

// Fails, and says how to fix them, if inputs have no known rank, or unless `may_be_symbolic` a free
// axis.
void require_shapes(const Nodes& inputs, bool may_be_symbolic);

// Also of an input whose shape is unknown.
DType element_of(Node input);

}  // namespace tenon::graph
