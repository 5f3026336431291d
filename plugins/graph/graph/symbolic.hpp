#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// The elements of a small operator on integers, in terms of symbols. None if one cannot be told.
Node folded_symbolically(Tensor value);

}  // namespace tenon::graph
