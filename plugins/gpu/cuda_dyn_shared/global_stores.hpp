// Warns of a store to global memory on which threads or blocks may race: one whose place does not
// follow from their index, as in a histogram or a sum into one element. No barrier helps there.
// It looks at one statement at a time; the emulator finds the rest, for the inputs that it is
// given.
#pragma once

#include <tenon/effects.hpp>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::cuda_dyn_shared {

void warn_of_global_races(const Effects& effects, const gpu::Kernel& kernel);

}  // namespace tenon::cuda_dyn_shared
