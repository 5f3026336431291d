// Finds the outputs that may be left partly unwritten. A planner gives those bytes of their own for
// the whole run, so that nothing else shows through.
#include <fmt/core.h>

#include "loops/check/checks.hpp"

namespace tenon::loops {
namespace {

// A plugin's operator is taken to write all of its result.
bool is_whole(Node module, const Substitution& definitions, Node value) {
  size_t item = 0;
  while (true) {
    if (value.is<TupleGet>()) {
      item = value[1].integer();
      value = value[0];
    } else if (value.is<Tuple>()) {
      value = value[std::exchange(item, 0)];
    } else if (value.is<Reshape>()) {
      value = value[0];
    } else if (definitions.contains(value)) {
      value = definitions.at(value);
    } else {
      break;
    }
  }
  const CallTir call(value);
  if (!call) return true;
  const Node type = call.type().is<TupleType>() ? call.type()[item] : call.type();
  return writes_whole_param(module, Func(find_function(module, call.callee().text())),
                            call.args().size() + item, type[0]);
}

}  // namespace

Node with_partial_outputs_marked(Node lowered_module, Node entry) {
  Substitution definitions;
  for (const Node statement : Graph(entry).body()) {
    if (statement.is<Let>()) definitions[statement[0]] = statement[1];
  }
  Substitution marked;
  const Nodes tensors = tensors_of(entry);
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Node tensor = tensors[position];
    // Only an output of constant shape is ever placed in a pool.
    const Node shape = shape_of(tensor);
    if (!shape || !symbols_of({tensor}).empty()) continue;
    const bool is_written =
        entry.is<Graph>() ? is_whole(lowered_module, definitions, tensor)
                          : !is_output(Func(entry), position) ||
                                writes_whole_param(lowered_module, Func(entry_of(lowered_module)),
                                                   position, shape);
    if (is_written) continue;
    remark(tensor.location(),
           fmt::format("'{}' may be left partly unwritten, so it shares its place with nothing",
                       label_of(tensor)));
    marked[tensor] = tensor.with_attr("partial", boolean(true));
  }
  return marked.empty() ? entry : substitute(entry, marked);
}

}  // namespace tenon::loops
