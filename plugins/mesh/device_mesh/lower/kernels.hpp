// The program that every device runs: each stage over its own part, and an entry that calls them.
#pragma once

#include "device_mesh/lower/scheduler.hpp"

namespace tenon::device_mesh {

// The module's entry becomes `(numbers: uint8[0, step, position, symbols...], slots...)`, which
// does one compute step for the device at that position of the step's mesh.
//
// The step's shards come as tensors of their own, so later passes know that they are apart and
// aligned, as any entry's are. The numbers are the extents of an empty tensor, so passes know their
// bounds, and no device has to copy them.
Node device_program(Node module, const Dataflow& flow, const Plan& plan,
                    const Scheduled& scheduled);

}  // namespace tenon::device_mesh
