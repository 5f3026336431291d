// Which code generators work on a module (tenon/codegen.h).
#pragma once

#include <vector>

#include "driver/compilation.hpp"

namespace tenon::kernel {

// If no target names the pipeline's generator, it takes the place of the entry's. So a pipeline
// that extends another and names its own generator gets that one's code alone.
Node with_pipelines_generator(const Compilation& compilation, Node module);

// Those that such a module's targets name, but for the pipeline's: each once, in order.
std::vector<Use> other_generators(const Compilation& compilation, Node module);

}  // namespace tenon::kernel
