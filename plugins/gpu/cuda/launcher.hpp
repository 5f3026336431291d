// The C functions that an application calls, and their header.
#pragma once

#include <tenon/draft/c_unit.hpp>
#include <tenon/draft/launch_plan.hpp>
#include "cuda/constants.hpp"

namespace tenon::cuda {

struct Launcher {
  std::string header;
  std::string source;
};

Launcher print_launcher(c_printer::CUnit& unit, const Constants& constants,
                        const gpu::Workspace& workspace, const std::string& prefix,
                        const std::function<std::string(Node)>& kernel_name);

// Parts of it, which are empty if there is no such memory: launcher_memory.cpp.
Launcher print_constants(Node image, std::string_view isa, const std::string& prefix);
Launcher print_state(const gpu::State& state, std::string_view isa, const std::string& prefix);

}  // namespace tenon::cuda
