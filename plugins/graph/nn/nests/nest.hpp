// The SDK's builder of loop nests, under the short names that the lowerings use.
#pragma once

#include <tenon/draft/builder.hpp>
#include <tenon/draft/rounding.hpp>

#include "nn/graph/operators.hpp"
#include "nn/tile/machine.hpp"

namespace tenon::nn {

using builder::load_lanes;
using builder::Local;
using builder::Nest;
using builder::store_lanes;

}  // namespace tenon::nn
