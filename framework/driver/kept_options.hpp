// The options that a built folder keeps, so that it runs as the program that it was built from.
#pragma once

#include <string>

#include "driver/compilation.hpp"

namespace tenon::kernel {

// Records the options of the device, of what that names, and of the allocator.
Node with_kept_options(const Compilation& compilation, Node artifact);

// Adds them to the pipeline, below all its own settings.
void restore_kept_options(Compilation& compilation, Node artifact, const std::string& folder);

}  // namespace tenon::kernel
