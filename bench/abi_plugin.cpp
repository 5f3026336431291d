// The plugin's side of abi.cpp.
#include <tenon/sdk.hpp>

#include "abi_rewrite.hpp"

namespace {

using namespace tenon;

struct ThroughTable {
  const TenonHost* host;
  TenonCall* call;

  [[nodiscard]] const TenonView& view(TenonNode node) const { return *host->view(call, node); }
  [[nodiscard]] TenonNode make(const TenonView& view) const { return host->make(call, &view); }
};

Node by_table(Node module) {
  std::vector<TenonNode> stack;
  return Node(
      bench::negate_sums(ThroughTable{detail::host, detail::state.call}, module.handle(), stack));
}

Node by_layer(Node module) {
  return rewrite(module, [](Node node) { return node.is<Add>() ? node[0] - node[1] : node; });
}

}  // namespace

TENON_PLUGIN("name = 'abi-bench'\n[pass.table]\n[pass.layer]\n", pass<by_table>("table"),
             pass<by_layer>("layer"));
