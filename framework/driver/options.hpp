// Turns what a pipeline says into nodes, checked against what the plugins declare.
#pragma once

#include "driver/compilation.hpp"

namespace tenon::kernel {

// Null if the component has no such option.
const Config* declaration_of(const Component& component, std::string_view option);

// What a component does with the files that an option names.
enum class FileUse { kNone, kRead, kWritten };
FileUse file_use_of(const Config& declaration);

// Each choice that the pipeline makes or leaves open, with its interface.
std::vector<std::pair<std::string_view, const Use*>> uses_of(const Pipeline& pipeline);

// The components that the setting's target may stand for.
std::vector<const Component*> targets_of(const Compilation& compilation, const Setting& setting);

// The `map` that TenonHost::options gives.
Node options_for(const Pipeline& pipeline, const Component& component, const Use& use);

// Finds every misspelt or mistyped option before any work starts.
void check_options(const Compilation& compilation);

// The pipeline's [[info.KEY]] tables, as a list of nodes for each key.
Attrs pipeline_infos(const Compilation& compilation);

// What TenonHost::catalog gives.
Node catalog_of(Compilation& compilation, std::string_view key);

}  // namespace tenon::kernel
