// The loop nests of the operators. Output rows are their outermost loops after the batch, so that
// neighbouring nests can be fused row by row.
#pragma once

#include "nn/nests/nest.hpp"
#include "nn/tile/machine.hpp"

namespace tenon::nn {

// The statement that finishes one element of the output in place, from its flat index and channel.
using Epilogue = std::function<Node(Node index, Node channel)>;

// A func in the making.
struct Kernel {
  Machine machine;
  std::vector<Buffer> inputs;
  Buffer output;
  Nest nest;
  bool shares_weights = false;  // with other layers, so nothing else may be packed among them
  std::vector<Buffer> further_outputs;  // of an operator that gives a tuple
  Epilogue epilogue;                    // or none; only `lower` of a float convolution takes one
};

void lower(const Convolution& conv, Kernel& kernel);
void lower(const Addition& add, Kernel& kernel);

// Scalar loops that read the input where it lies, and need no scratch.
void lower_directly(const Convolution& conv, Kernel& kernel);

// One sum of products for each result, which a GPU's passes tile.
void lower_for_gpu(const Convolution& conv, Kernel& kernel);

// The bias less `zero` times the sum of each channel's weights: what is left to add if the dot
// products are taken over inputs in which `zero` stands for 0.
std::vector<int32_t> folded_bias(const Convolution& conv, int32_t zero);

}  // namespace tenon::nn
