// A launch plan has no step that runs a func on the CPU, so none may ask for that unheard.
#include <fmt/core.h>

#include "cuda/passes.hpp"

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

// One that only calls others, or launches kernels, does run on the CPU.
bool computes_on_cpu(Node module, Node function) {
  return is_cpu(kind_of_target(module, function)) && !has_threads(function) &&
         contains(function, [](Node node) { return node.is<Store>(); });
}

Nodes functions_in_use(Node module) {
  Nodes used{entry_of(module)};
  NodeSet seen{used[0]};
  for (size_t next = 0; next < used.size(); ++next) {
    visit(Node(used[next]), [&](Node node) {
      const Node callee = node.is<Call>() ? find_function(module, node[0].text()) : Node();
      if (callee && seen.insert(callee).second) used.push_back(callee);
    });
  }
  return used;
}

}  // namespace

void check_cpu_functions(Node module) {
  for (const Node device : global_infos(module, "vdevice")) {
    if (const std::string_view kind = kind_of(device.attr("target")); is_cpu(kind)) {
      warn(device.location(),
           fmt::format("this virtual device has the target '{}', but the pipeline is for a GPU, "
                       "so its tensors lie there too",
                       kind));
    }
  }
  const Nodes used = functions_in_use(module);
  const auto first =
      std::ranges::find_if(used, [&](Node each) { return computes_on_cpu(module, each); });
  if (first == used.end()) return;
  const std::string fact =
      fmt::format("'{}' has the target '{}'", first->text(), kind_of_target(module, *first));
  const bool is_mixed = std::ranges::any_of(used, [&](Node each) {
    const std::string_view kind = kind_of_target(module, each);
    return has_threads(each) || (!kind.empty() && !is_cpu(kind));
  });
  if (!is_mixed) {
    return warn(first->location(),
                fact + ", but the pipeline is for a GPU, so its loops become kernels");
  }
  throw Error(first->location(),
              fact +
                  ", and a pipeline for a GPU runs no function on the CPU. Remove its target to "
                  "make kernels of it, or compile it apart, with -p host and --entry");
}

}  // namespace tenon::cuda
