// Rewrites of one innermost loop that let more of it be vectorized. None changes a bit of a result.
#pragma once

#include <tenon/analysis/accesses.hpp>

namespace tenon::loops {

// Splits the first and last few iterations off, if a T.if_then_else singles them out, as padding
// does. Gives the loops in order; none if that gains nothing.
Nodes peel_borders(For loop, analysis::Bounds& bounds);

// Integer sums, minima and maxima do not depend on their order. Turns `S[c] = S[c] + term(k)` into
// `lanes` partial results, updated by a loop that is marked as vectorized. None for any other loop.
Node spread_reduction(Func function, For loop, int lanes, analysis::Dependences& dependences);

}  // namespace tenon::loops
