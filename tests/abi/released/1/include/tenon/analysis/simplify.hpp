// The simplifier. It changes no result: integers keep wrapping, and floats are left as they are.
// It may drop a computation whose value is not needed, and with it an error that it would raise.
#pragma once

#include <tenon/analysis/bounds.hpp>
#include <tenon/sdk.hpp>

namespace tenon::analysis {

// With what `bounds` knows at this point.
Node simplify(Node expression, Bounds& bounds);

// Also removes branches and loops that are decided, and bindings that are trivial or unused.
Func simplify(Func function);

}  // namespace tenon::analysis
