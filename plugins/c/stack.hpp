// Chooses the allocations that become arrays on the C stack. The others take run-time memory.
#pragma once

#include <tenon/sdk.hpp>
#include <unordered_set>

namespace tenon::c {

std::unordered_set<Node> allocations_on_stack(Node module);

}  // namespace tenon::c
