// Chooses the allocations that become arrays on the C stack. The others take run-time memory.
#pragma once

#include <tenon/sdk.hpp>
#include <unordered_set>

namespace tenon::c {

// Whether it is local, and small enough by itself.
bool suits_stack(Allocate node);

// Those that suit it, but would be too much together with the others.
std::unordered_set<Node> arrays_beyond_stack(Node module);

}  // namespace tenon::c
