// Convolutions in int8 for Cortex-M.
#pragma once

#include "lowering.hpp"

namespace nn {

// False, with nothing written, if the layer is no case for tile.convolve.
bool lower_by_patches(const Convolution& conv, Kernel& kernel);

}  // namespace nn
