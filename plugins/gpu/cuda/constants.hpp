// Weights, which lie in a file beside the kernels, so that no compiler has to read them.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::cuda {

struct Constants {
  Node module;   // in which each kernel that reads them takes `pointer` last
  Node pointer;  // none if all constants stay in the kernels' text
  Node image;    // a `str`
};

Constants set_constants_apart(Node module);

}  // namespace tenon::cuda
