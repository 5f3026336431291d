// The C functions that an application calls, and their header.
#pragma once

#include "cuda/plan.hpp"
#include "support/c_unit.hpp"

namespace tenon::cuda {

struct Launcher {
  std::string header;
  std::string source;
};

Launcher print_launcher(support::CUnit& unit, Node module, const Workspace& workspace,
                        const std::string& prefix,
                        const std::function<std::string(Node)>& kernel_name);

}  // namespace tenon::cuda
