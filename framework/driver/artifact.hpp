// Artifacts (tenon/codegen.h): making one from a module.
#pragma once

#include "driver/compilation.hpp"

namespace tenon::kernel {

// Runs the pipeline's code generator and those that targets name, and completes the manifest.
Node generate_artifact(Compilation& compilation, Node module, Node params);

// With whatever the device can build ahead of time.
Node precompile_artifact(Compilation& compilation, Node artifact);

}  // namespace tenon::kernel
