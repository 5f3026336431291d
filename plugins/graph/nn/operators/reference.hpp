// The meaning of the kinds that have tuned nests: TensorFlow Lite Micro's reference arithmetic, as
// plainly as it can be written. The nests are tested against it, and share none of its loops.
#pragma once

#include <dlpack/dlpack.h>

#include <span>

#include "nn/graph/operators.hpp"

namespace tenon::nn {

using Tensors = std::span<const DLTensor>;

void compute(const Convolution& conv, Tensors operands, const DLTensor& result);
void compute(const Addition& add, Tensors operands, const DLTensor& result);

}  // namespace tenon::nn
