// Holds the program's own loops to what they claim, before any pass builds on that.
#include "loops/check/checks.hpp"

namespace tenon::loops {
namespace {

using Names = std::unordered_set<std::string_view>;

// Without an entry, any function may run.
Names functions_that_run(Node module) {
  std::unordered_map<std::string_view, Node> functions;
  for (const Node function : module) functions[function.text()] = function;
  Nodes waiting = entry_of(module) ? Nodes{entry_of(module)} : module.operands();
  Names found;
  while (!waiting.empty()) {
    const Node function = waiting.back();
    waiting.pop_back();
    if (!found.insert(function.text()).second) continue;
    visit(function, [&](Node node) {
      if (node.is<Global>()) waiting.push_back(functions[node.text()]);
    });
  }
  return found;
}

}  // namespace

Node check_loops(Node module) {
  if (std::none_of(module.begin(), module.end(), [](Node each) { return each.is<Func>(); })) {
    return module;
  }
  const Names running = functions_that_run(module);
  const Node lowered = map_funcs(module, [&](Func function) -> Node {
    return running.contains(function.text()) ? without_blocks(function) : function;
  });
  analysis::Dependences dependences(lowered);
  size_t position = 0;
  return map_operands(module, [&](Node function) {
    const Func plain(lowered[position++]);
    if (plain && running.contains(function.text())) {
      check_indices(plain);
      function = mended(function, check_marks(lowered, plain, dependences));
    }
    const bool is_entry = function.attr("entry").integer() != 0;
    return is_entry ? with_partial_outputs_marked(lowered, function) : function;
  });
}

}  // namespace tenon::loops
