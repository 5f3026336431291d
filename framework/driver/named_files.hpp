// The user's files that a compilation reads, and those that its options have it write.
#pragma once

#include <string>

#include "driver/compilation.hpp"

namespace tenon::kernel {

// Gives the absolute paths of the inputs: `input`, the pipeline's files, the plugins, and the files
// that options name for reading. `loaded` is the artifact if `input` is a built folder.
// Fails if an option would overwrite an input, if two would write one file, or if the host objects.
Names claim_files(const Compilation& compilation, const std::string& input, Node loaded = {});

// The same for one that a plugin finds by itself.
void claim_further_input(Compilation& compilation, const std::string& path);

// Tells the host which files saving the artifact would write, and fails if it objects.
void claim_folder(const Compilation& compilation, Node artifact, const std::string& folder);

}  // namespace tenon::kernel
