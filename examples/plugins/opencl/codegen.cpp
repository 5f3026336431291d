// Puts the artifact together, from a module whose kernels are funcs of their own.
#include "codegen.hpp"

#include <tenon/analysis/pools.hpp>
#include <tenon/draft/launch_plan.hpp>

#include "printer.hpp"

namespace opencl {

using namespace tenon;

Node generate(Node module) {
  // Plugins' emitters for C serve here too. With no vector bytes, vectors are plain structs.
  c_printer::CUnit unit(module, "opencl", "c", 0);
  Constants constants;
  std::unordered_map<std::string_view, std::string> names;
  std::string kernels;
  for (const Node function : module) {
    if (!function.attr("attrs").attr("launch_param_tags")) continue;
    const std::string name = unit.names().fresh("k_" + std::string(function.text()));
    names[function.text()] = name;
    kernels += print_kernel(unit, constants, Func(function), name);
  }
  const std::string source = preamble() + unit.declarations() + kernels;

  const auto kernel_name = [&](Node kernel) {
    if (!names.contains(kernel.text()))
      throw Error("OpenCL cannot run a kernel that came compiled");
    return names.at(kernel.text());
  };
  const Node plan = gpu::describe_host(Func(entry_of(module)), gpu::Workspace(module), kernel_name);
  Nodes failures;
  for (const std::string& message : unit.failures()) failures.push_back(str(message));

  const Node files = map({{"kernels.cl", str(source)}, {"constants.bin", str(constants.bytes)}});
  return map({{"files", files},
              {"opencl", plan.with_attr("failures", list(failures))},
              {"pools", analysis::describe_pools(module)}});
}

}  // namespace opencl
