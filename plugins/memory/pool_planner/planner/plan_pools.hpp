// The pass `plan-pools`.
#pragma once

#include <tenon/node.hpp>

namespace tenon::pool_planner {

// Gives global storage of constant size the scope `global.<pool>` and an `offset`, and gives each
// pool that holds something its `used` bytes. Candidate lists stay as they are.
Node plan_pools(Node module);

// For pipelines that plan nothing: fails unless a lowered copy fits, and leaves the module alone.
Node check_pools(Node module);

}  // namespace tenon::pool_planner
