// The option `specialize.precision`.
#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// The dtype is float16 or bfloat16.
Node with_precision(Node module, DType dtype);

}  // namespace tenon::graph
