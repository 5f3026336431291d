// The pass `shard`: from a graph over whole tensors to one program for every device.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::device_mesh {

Node shard(Node module);

}  // namespace tenon::device_mesh
