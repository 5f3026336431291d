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

// The table `tenon_failures`, if the code uses it.
std::string print_failures(const c_printer::CUnit& unit, std::string_view code);

// The funcs that stay on the CPU, and `tenon_transfer`; empty if there are none: launcher_cpu.cpp.
struct CpuSource {
  std::string text;
  std::unordered_map<std::string_view, std::string> names;
};

CpuSource print_cpu_functions(const Nodes& functions, std::string_view isa);

}  // namespace tenon::cuda
