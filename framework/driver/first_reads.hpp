// Finds the outputs that are of no use without contents.
#pragma once

#include <tenon/effects.hpp>

namespace tenon::kernel {

// Whether the func cannot write the parameter without having read it.
bool reads_before_writing(Effects& effects, Func function, size_t position);

}  // namespace tenon::kernel
