// The instruction sets that the C code generator knows, and what this CPU has.
#pragma once

#include <string>
#include <string_view>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::c {

// As GCC's `target` attribute names them. Empty unless the code selects its own instructions.
std::vector<std::string> features_of(std::string_view isa);

// Clang compiles the body of a parallel loop for the CPU that its flags name, whatever a pragma
// says. These are the flags that it needs on x86, such as -mavx2.
std::vector<std::string> thread_flags(const std::vector<std::string>& features);

// For an instruction set that the firmware's compiler flags select: the preprocessor's test for
// it. Where that fails, a plugin's statements are compiled from their expansions.
std::string_view condition_of(std::string_view isa);

// False also for a feature that is unknown here.
bool cpu_has(std::string_view feature);

// The pass: puts the chosen target first among the global infos "targets".
Node select_target(Node module);

}  // namespace tenon::c
