// The meaning of the nn kinds: TensorFlow Lite Micro's reference arithmetic, as plainly as it can
// be written. The lowering is tested against it, and so shares none of its loops.
#pragma once

#include <dlpack/dlpack.h>

#include <span>

#include "operators.hpp"

namespace nn {

using Tensors = std::span<const DLTensor>;

void compute(const Convolution& conv, Tensors operands, const DLTensor& result);
void compute(const Pooling& pool, Tensors operands, const DLTensor& result);
void compute(const Addition& add, Tensors operands, const DLTensor& result);
void compute(const Softmax& softmax, Tensors operands, const DLTensor& result);

}  // namespace nn
