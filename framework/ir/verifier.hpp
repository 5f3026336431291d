// Checks a module. Both parts throw tenon::Error at the first node that is wrong.
#pragma once

#include <string>
#include <string_view>
#include <tenon/node.hpp>
#include <unordered_map>

#include "ir/kinds.hpp"

namespace tenon::kernel {

// Checks what the kinds' signatures say, that names are bound, and then the core kinds' own rules.
void verify_module(const Kinds& kinds, Node module);

using Functions = std::unordered_map<std::string_view, Node>;

// The rules that a signature cannot express, for a node whose fields have the right classes.
void check_core_rules(Node node, const Functions& functions);

// For messages: "float32", "a tensor", "a 'for'".
std::string describe(Node node);

}  // namespace tenon::kernel
