#pragma once

#include <tenon/sdk.hpp>

namespace tenon::nn {

// Makes an `nn.pad` part of the padding of the convolutions that read it, where that is exact, and
// drops the operators whose results nothing uses. The graph's operators must have been checked.
tenon::Node absorb_copies(tenon::Graph graph);

}  // namespace tenon::nn
