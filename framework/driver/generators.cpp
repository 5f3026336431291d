#include "driver/generators.hpp"

#include <tenon/codegen.h>

#include <algorithm>
#include <set>
#include <tenon/module.hpp>

namespace tenon::kernel {
namespace {

// Whether it leaves the code to the targets' generators. At level 1 all of them could count on
// that.
bool is_supplement(const Component& generator) {
  const Names provided = generator.row->strings_at("provides");
  return std::count(provided.begin(), provided.end(), "supplement") != 0 ||
         generator.plugin->manifest.require("abi").as_int() == 1;
}

}  // namespace

Node with_pipelines_generator(const Compilation& compilation, Node module) {
  const std::string& name = compilation.pipeline.codegen.name;
  const Component* const generator = compilation.registry.find(TENON_CODEGEN, name);
  const Node replaced = target_of(module, entry_of(module)).codegen();
  if (name.empty() || generator == nullptr || is_supplement(*generator) || !replaced) return module;
  Nodes targets = global_infos(module, "targets").operands();
  for (Node& target : targets) {
    if (target.attr("codegen").text() == name) return module;
    if (target.attr("codegen") == replaced) target = target.with_attr("codegen", str(name));
  }
  return with_global_infos(module, "targets", targets);
}

std::vector<Use> other_generators(const Compilation& compilation, Node module) {
  std::vector<Use> uses;
  std::set<std::string> seen{"", compilation.pipeline.codegen.name};
  for (const Node target : global_infos(module, "targets")) {
    const std::string name(target.attr("codegen").text());
    if (seen.insert(name).second)
      uses.push_back({name, "", compilation.place_of(target.location()), {}});
  }
  return uses;
}

}  // namespace tenon::kernel
