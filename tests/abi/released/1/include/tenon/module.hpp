// Finding things in a module: functions, the entry and its signature, global infos, targets.
#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>
#include <tenon/build.hpp>
#include <tenon/rewrite.hpp>
#include <vector>

namespace tenon {

inline Node find_function(Node module, std::string_view name) {
  for (const Node function : module) {
    if (function.text() == name) return function;
  }
  return {};
}

// The kernel marks the entry before the first pass. None if the module has no clear one, which
// only `tenon opt` allows.
inline Node entry_of(Node module) {
  for (const Node function : module) {
    if (function.attr("entry").integer() != 0) return function;
  }
  return {};
}

// The list of global infos under a key; none if there is no such key.
inline Node global_infos(Node module, std::string_view key) {
  return module.attr("infos").attr(key);
}

inline Node with_global_infos(Node module, std::string_view key, const Nodes& infos) {
  return module.with_attr("infos", module.attr("infos").with_attr(key, list(infos)));
}

// The global info that a citation such as "mesh[0]" names, or none.
inline Node cited_info(Node module, std::string_view citation) {
  const size_t bracket = citation.find('[');
  if (bracket == std::string_view::npos || !citation.ends_with(']')) return {};
  size_t index = 0;
  const char* const last = &citation.back();
  const auto [next, error] = std::from_chars(&citation[bracket] + 1, last, index);
  if (error != std::errc() || next != last) return {};
  return global_infos(module, citation.substr(0, bracket))[index];
}

// None if the module names no target.
inline Target target_of(Node module, Node function) {
  const Node citation = function.attr("target");
  return Target(citation ? cited_info(module, citation.text())
                         : global_infos(module, "targets")[0]);
}

// The name by which users know a variable or buffer.
inline std::string_view label_of(Node entity) {
  const Node label = entity.attr("label");
  return label ? label.text() : entity.text();
}

// The extents of a buffer or of a tensor value; none, which is empty, for a scalar.
inline Node shape_of(Node value) {
  if (const Buffer view{value}) return view.shape();
  return value.type().is_tensor_type() ? value.type()[0] : Node();
}

// The values that a graph returns: one, or the items of a tuple.
inline Nodes results_of(Graph graph) {
  const Node result = Return(graph.body()[graph.body().size() - 1]).value();
  return result.is<Tuple>() ? result.operands() : Nodes{result};
}

// What a device is handed: the entry's parameters, and then a graph's results.
inline Nodes tensors_of(Node entry) {
  Nodes tensors = entry[0].operands();
  for (const Node result : entry.is<Graph>() ? results_of(Graph(entry)) : Nodes())
    tensors.push_back(result);
  return tensors;
}

// The variables in these values' shapes, in order of first mention.
inline Nodes symbols_of(const Nodes& values) {
  Nodes symbols;
  for (const Node value : values) {
    visit(shape_of(value), [&](Node node) {
      if (node.is<Var>() && std::count(symbols.begin(), symbols.end(), node) == 0) {
        symbols.push_back(node);
      }
    });
  }
  return symbols;
}

// Whether the entry writes its parameter at this position.
inline bool is_output(Func entry, size_t position) {
  const std::vector<int64_t> outputs = entry.outputs().integers();
  return std::count(outputs.begin(), outputs.end(), static_cast<int64_t>(position)) != 0;
}

}  // namespace tenon
