// Gives every value its type. A format's operators are replaced by their definitions on the way,
// and what decides a shape is computed.
#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// Whether the type, or one within it, is `nn.unknown`.
bool is_unknown(Node type);

// `examples` has a blob for each input whose elements may be relied on if they steer a shape or a
// branch. Fails with all that the graph needs and tenon lacks.
Graph with_types(Graph graph, const Substitution& examples);

}  // namespace tenon::graph
