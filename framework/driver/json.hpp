// JSON to and from nodes: maps, lists and scalar literals.
#pragma once

#include <string>
#include <string_view>
#include <tenon/node.hpp>

namespace tenon::kernel {

// Throws tenon::Error for a node that JSON cannot hold.
std::string to_json(Node node);

Node from_json(std::string_view text, const std::string& file);

}  // namespace tenon::kernel
