// The C functions that an application calls, and their header.
#pragma once

#include <tenon/draft/c_unit.hpp>
#include <tenon/draft/launch_plan.hpp>

namespace tenon::cuda {

struct Launcher {
  std::string header;
  std::string source;
};

Launcher print_launcher(c_printer::CUnit& unit, Node module, const gpu::Workspace& workspace,
                        const std::string& prefix,
                        const std::function<std::string(Node)>& kernel_name);

}  // namespace tenon::cuda
