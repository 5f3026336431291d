// Which files in a folder a build may replace or remove: those that an earlier build wrote there,
// unless they are now its inputs.
#pragma once

#include "driver/artifact_manifest.hpp"
#include "file_set.hpp"

namespace tenon::kernel {

// `files` are the new artifact's. Fails if one of them would replace a file that is not ours.
Ownership take_over(const std::filesystem::path& folder, Node files, const FileSet& inputs);

}  // namespace tenon::kernel
