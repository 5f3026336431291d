// Says of each loop whether its iterations could run at once, by the SDK's analyses.
#include <tenon/analysis/accesses.hpp>
#include <tenon/analysis/bounds.hpp>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;
using analysis::Bounds;

void explain(Func function, Node node, Bounds& bounds, analysis::Dependences& dependences) {
  if (const For loop{node}) {
    const Bounds::Scope scope(bounds);
    bounds.enter(loop);
    const auto obstacle = dependences.between_iterations(function, loop, bounds);
    remark(loop.location(), obstacle.value_or("the iterations are independent"));
    return explain(function, loop.body(), bounds, dependences);
  }
  for (const Node operand : node) explain(function, operand, bounds, dependences);
}

Node explain_loops(Node module) {
  analysis::Dependences dependences(module);
  for (const Node node : module) {
    const Func function(node);
    if (!function) continue;
    Bounds bounds(function);
    explain(function, function.body(), bounds, dependences);
  }
  return module;
}

}  // namespace

TENON_PLUGIN("name = 'explain-loops'\n[pass.explain-loops]\n",
             pass<explain_loops>("explain-loops"));
