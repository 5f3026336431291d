#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// The result of an operator whose tensors are all known: a blob, or an `nn.extents`. None if it
// has more bytes than this, cannot be told yet, or would fail.
Node folded(Node value, int64_t most_bytes);

}  // namespace tenon::graph
