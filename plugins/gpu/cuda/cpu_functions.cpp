#include "cuda/cpu_functions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/draft/cpu_code.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::cuda {
namespace {

// "llvm" for TVM's "llvm -mcpu=native", or for its {"kind": "llvm"}. Empty for none.
std::string_view kind_of(Node target) {
  const std::string_view text = (target.is<Map>() ? target.attr("kind") : target).text();
  return text.substr(0, text.find(' '));
}

std::string_view kind_of_target(Node module, Node function) {
  if (function.attr("target")) return target_of(module, function).codegen().text();
  return kind_of(function.attr("attrs").attr("target"));
}

bool is_cpu(std::string_view kind) { return kind == "llvm" || kind == "c"; }

bool has_threads(Node function) {
  return contains(function, [](Node node) {
    return node.is<LaunchThread>() || For(node).mode().text() == "thread_binding";
  });
}

// One that only calls others, or launches kernels, is part of the launcher.
bool computes_on_cpu(Node module, Node function) {
  return is_cpu(kind_of_target(module, function)) && !has_threads(function) &&
         contains(function, [](Node node) { return node.is<Store, CallExtern>(); });
}

// Calls are not recursive, or they would not have been inlined.
bool calls_gpu_function(Node module, Node function) {
  return contains(function, [&](Node node) {
    const Node callee = node.is<Call>() ? find_function(module, node[0].text()) : Node();
    if (!callee || !callee.dtype().is_void()) return false;
    const std::string_view kind = kind_of_target(module, callee);
    return (!kind.empty() && !is_cpu(kind)) || calls_gpu_function(module, callee);
  });
}

bool is_gpu_instruction(Node node) {
  if (node.kind() < TENON_CORE_KIND_COUNT) return node.is<StorageSync>();
  return !gpu::is_on_cpu(node) &&
         (node.kind_name().starts_with("cuda.") || node.kind_name().starts_with("simt."));
}

// The CPU works on copies, so no address may come from the GPU or go back there.
bool treats_address_as_data(Node node) {
  if (node.is<Cast, Reinterpret>()) return node.dtype().is_handle() != node[0].dtype().is_handle();
  return node.is<Load, Store>() && node[0].dtype().is_handle();
}

bool back_end_runs_cpu_functions() {
  const Node stated = option("cpu_functions");
  return stated ? stated.integer() != 0 : option("codegen").text() == "cuda";
}

// Empty if the code can stay on the CPU.
std::string_view objection_to_cpu(Node module, Func callee, Node code) {
  if (!back_end_runs_cpu_functions()) return "this back end runs no function on the CPU";
  if (has_threads(code) || calls_gpu_function(module, callee))
    return "it calls a function for the GPU";
  if (contains(code, is_gpu_instruction)) return "it has an instruction of the GPU's";
  if (contains(code, treats_address_as_data)) return "it treats an address as data";
  return {};
}

}  // namespace

void warn_of_cpu_targets(Node module) {
  for (const Node device : global_infos(module, "vdevice")) {
    if (const std::string_view kind = kind_of(device.attr("target")); is_cpu(kind)) {
      warn(device.location(),
           fmt::format("this virtual device has the target '{}', but the pipeline is for a GPU, "
                       "so its tensors lie there too",
                       kind));
    }
  }
  const Node entry = entry_of(module);
  if (!computes_on_cpu(module, entry)) return;
  warn(entry.location(),
       fmt::format("'{}' has the target '{}', but the pipeline is for a GPU, so its loops become "
                   "kernels",
                   entry.text(), kind_of_target(module, entry)));
}

Node placed_by_target(Node module, Func callee, Node code) {
  if (!computes_on_cpu(module, callee)) return code;
  const At at(callee.location());
  const Node whole = gpu::on_cpu(code, str(callee.text()));
  const std::string_view objection = objection_to_cpu(module, callee, code);
  return objection.empty() ? whole : gpu::moved_to_gpu(whole, objection);
}

Node expand_on_cpu(Node node) { return clone(node[0]); }

Nodes cpu_functions_in(Node module) {
  Nodes functions = module.operands();
  std::erase_if(functions, [](Node each) { return !each.attr("attrs").attr(kOnCpuKey); });
  return functions;
}

}  // namespace tenon::cuda
