// Stages that go through their tensors element by element: these can work in place, and where they
// only copy, they need not run at all.
#pragma once

#include "lower_peak/program.hpp"

namespace tenon::lower_peak {

// Whether the stage gives the same result if the two tensors are the same bytes.
bool works_in_place(const Stage& stage, size_t input, size_t output, Effects& effects);

// The module with tensors turned into views of those that they were copied from or to. It is the
// same module if there are none.
Node make_views(const Program& program, Effects& effects);

}  // namespace tenon::lower_peak
