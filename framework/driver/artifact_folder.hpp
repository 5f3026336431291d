// An artifact as a folder of files.
#pragma once

#include <string>
#include <string_view>
#include <tenon/node.hpp>

namespace tenon::kernel {

constexpr int64_t kArtifactFormat = 1;

// Whether a file of an artifact may have this name.
bool is_artifact_path(std::string_view path);

// Replaces an earlier artifact there, and leaves other files alone. It never overwrites `input`.
void save_artifact(Node artifact, const std::string& folder, const std::string& input);

Node load_artifact(const std::string& folder);

}  // namespace tenon::kernel
