// The test that keeps a window's taps inside its image.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::nn {

// The condition, if there is one, and `0 <= index < size`.
inline Node and_in_range(Node condition, Node index, Node size) {
  const Node test = binary<And>(binary<Ge>(index, 0), binary<Lt>(index, cast(index.dtype(), size)));
  return condition ? binary<And>(condition, test) : test;
}

}  // namespace tenon::nn
