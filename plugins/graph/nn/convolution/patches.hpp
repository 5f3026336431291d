// Convolutions in int8 for a target that has a microkernel.
#pragma once

#include "nn/nests/lowering.hpp"

namespace tenon::nn {

// False, with nothing written, if the layer is no case for tile.convolve.
bool lower_by_patches(const Convolution& conv, Kernel& kernel);

}  // namespace tenon::nn
