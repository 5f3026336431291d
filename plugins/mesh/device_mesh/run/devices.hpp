// The components that run a sharded program.
#pragma once

#include <tenon/components.hpp>

namespace tenon::device_mesh {

// Runs an artifact, with another device for the loops and a collectives service between them.
Component compiled_device(std::string_view name);

// Runs a module likewise, all in this process. One that is not sharded goes to the other device.
Component interpreting_device(std::string_view name);

// The collectives service whose ranks are all in this process.
Component loopback_service(std::string_view name);

}  // namespace tenon::device_mesh
