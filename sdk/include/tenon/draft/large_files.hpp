// Large data with no copies: files that blobs refer to, and texts that are joined from blobs.
#pragma once

#include <tenon/build.hpp>

namespace tenon {

// A further input, such as a model's external weights. A large blob that is made from these bytes,
// or from those that an importer is handed, refers to them.
inline std::string_view map_file(std::string_view path) {
  TenonStr contents{};
  check(detail::host->map_file(detail::state.call, to_abi(path), &contents));
  return from_abi(contents);
}

// One `str` with the bytes of these `str`s and blobs.
inline Node joined_text(const Nodes& pieces) {
  const Node text(detail::host->join(detail::state.call, list(pieces).handle()));
  if (!text) throw Reported{TENON_BAD_INPUT};
  return text;
}

}  // namespace tenon
