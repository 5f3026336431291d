// What plugins and pipelines offer as data: instruction sets, microkernels, boards. A manifest's or
// a pipeline's [[info.KEY]] tables are nodes of the kind that names KEY as its `info`.
#pragma once

#include <tenon/node.hpp>

namespace tenon {

// A list. The pipeline's come first, then those of tenon's own plugins, then the others'.
inline Node catalog(std::string_view key) {
  const Node infos(detail::host->catalog(detail::state.call, to_abi(key)));
  if (!infos) throw Reported{TENON_BAD_INPUT};
  return infos;
}

// The first with this `name`, or none.
inline Node find_in_catalog(std::string_view key, std::string_view name) {
  for (const Node info : catalog(key)) {
    if (info.attr("name").text() == name) return info;
  }
  return {};
}

}  // namespace tenon
