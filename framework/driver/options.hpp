// Turns what a pipeline says into nodes, checked against what the plugins declare.
#pragma once

#include "driver/compilation.hpp"

namespace tenon::kernel {

// The `map` that TenonHost::options gives.
Node options_for(const Pipeline& pipeline, const Component& component, const Use& use);

// Finds every misspelt or mistyped option before any work starts.
void check_options(const Compilation& compilation);

// The pipeline's [[info.KEY]] tables, as a list of nodes for each key.
Attrs pipeline_infos(const Compilation& compilation);

}  // namespace tenon::kernel
