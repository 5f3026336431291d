// How much work interpreting a graph is, known before any of it is done.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::c {

// In elements. It is a real number, since shapes have not been checked yet, and may overflow.
double largest_tensor(Graph graph);

// Of one run. A step is about one multiply-add of an int8 convolution.
double steps_to_interpret(Graph graph);

}  // namespace tenon::c
