// The instruction sets that the C code generator knows, and what this CPU has.
#pragma once

#include <string>
#include <string_view>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::c {

// As GCC's `target` attribute names them. Empty for an instruction set that is not x86.
std::vector<std::string> features_of(std::string_view isa);

// False also for a feature that is unknown here.
bool cpu_has(std::string_view feature);

// The pass: puts the chosen target first among the global infos "targets".
Node select_target(Node module);

}  // namespace tenon::c
