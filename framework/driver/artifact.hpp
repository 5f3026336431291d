// Artifacts (tenon/codegen.h): making one from a module, and keeping one in a folder.
#pragma once

#include <string>

#include "driver/compilation.hpp"

namespace tenon::kernel {

// Runs the pipeline's code generator and those that targets name, and completes the manifest.
Node generate_artifact(Compilation& compilation, Node module, Node params);

// With whatever the device can build ahead of time.
Node precompile_artifact(Compilation& compilation, Node artifact);

// Writes all of it or, on failure, nothing. Other files in the folder stay, and so does `input`.
void save_artifact(Node artifact, const std::string& folder, const std::string& input);

Node load_artifact(const std::string& folder);

}  // namespace tenon::kernel
