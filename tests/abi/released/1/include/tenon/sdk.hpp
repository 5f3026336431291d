// All that a pass, a code generator, an importer or an allocator needs. Devices add
// tenon/device.hpp, and kinds of your own tenon/kind_services.hpp; those two need DLPack's header.
#pragma once

#include <tenon/build.hpp>
#include <tenon/components.hpp>
#include <tenon/module.hpp>
#include <tenon/rewrite.hpp>
