// The plugins that a context can see, as JSON: their manifests, each with its path.
#pragma once

#include <memory>
#include <string>

#include "driver/context.hpp"

namespace tenon::kernel {

// With a name, only the plugins that have it, or have a component or kind of that name.
std::string describe_plugins(std::shared_ptr<Context> context, const std::string& name);

}  // namespace tenon::kernel
