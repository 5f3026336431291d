// The program that every device runs: each stage over its own part, and an entry that calls them.
#pragma once

#include "device_mesh/lower/scheduler.hpp"

namespace tenon::device_mesh {

// The module's entry becomes `(step: int64, position: int64, arena: uint8[...])`, which does one
// compute step for the device at that position of the step's mesh.
Node device_program(Node module, const Dataflow& flow, const Plan& plan,
                    const Scheduled& scheduled);

}  // namespace tenon::device_mesh
