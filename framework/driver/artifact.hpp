// Artifacts (tenon/codegen.h): making one from a module.
#pragma once

#include "driver/call.hpp"

namespace tenon::kernel {

// What a component gave as an artifact, or its fault.
Node checked_artifact(const ComponentCall& call, TenonNode handle);

// Runs the pipeline's code generator and those that targets name, and completes the manifest.
Node generate_artifact(Compilation& compilation, Node module, Node params);

// With whatever the device can build ahead of time.
Node precompile_artifact(Compilation& compilation, Node artifact);

}  // namespace tenon::kernel
