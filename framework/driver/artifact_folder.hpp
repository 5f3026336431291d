// An artifact as a folder of files.
#pragma once

#include <string>
#include <tenon/node.hpp>

#include "failure.hpp"
#include "ir/store.hpp"

namespace tenon::kernel {

// Replaces an earlier artifact there. It fails rather than touch another file, or one of `inputs`.
void save_artifact(Node artifact, const std::string& folder, const Names& inputs);

Node load_artifact(const std::string& folder, NodeStore& store);

}  // namespace tenon::kernel
