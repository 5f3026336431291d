// The layers of `nn`, which have constant shapes and weights, and which `lower-nn` tunes.
#pragma once

#include "graph/passes.hpp"

namespace tenon::graph {

// The layer, if `nn` takes it; else none, and a remark says why.
Tensor if_accepted(Node layer);

// The convolution on these operands, with further attributes. None if no layer can be that.
Tensor convolution_layer(op::Convolve convolution, Tensor input, Tensor filter, Tensor bias,
                         Attrs attrs);

// The padding of a layer over images, from that of a window; none if a layer would not take it.
Node layer_padding(Node window, const Shape& taps);

}  // namespace tenon::graph
