// Checks a module. All parts throw tenon::Error at the first node that is wrong.
#pragma once

#include <string>
#include <string_view>
#include <tenon/node.hpp>
#include <unordered_map>

#include "ir/kinds.hpp"

namespace tenon::kernel {

// Checks what the kinds' signatures say, that names are bound, and then the core kinds' own rules.
void verify_module(const Kinds& kinds, Node module);

// The same for what an expander made of a node. Whatever the node holds counts as sound and bound.
// Calls and citations are left out, as there is no module, and a name may be bound more than once.
void verify_expansion(const Kinds& kinds, Node node, Node expansion);

using Functions = std::unordered_map<std::string_view, Node>;

// The rules that a signature cannot express, for a node whose fields have the right classes.
void check_core_rules(Node node, const Functions& functions);

// Whether nothing that is known at compile time tells the two types apart.
bool may_match(Node a, Node b);

// For messages: "float32", "a tensor", "a 'for'".
std::string describe(Node node);

}  // namespace tenon::kernel
