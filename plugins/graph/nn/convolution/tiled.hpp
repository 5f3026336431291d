// Convolutions in tiles of vectors, over a staged copy of the input.
#pragma once

#include "nn/nests/lowering.hpp"

namespace tenon::nn {

void lower_in_tiles(const Convolution& conv, Kernel& kernel);

}  // namespace tenon::nn
