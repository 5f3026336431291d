// `plan-pools` for a module that holds a table of buffers.
#pragma once

#include <tenon/node.hpp>

#include <tenon/draft/packing.hpp>

namespace tenon::pool_planner {

// A workspace pool, if one is declared, lends its name, size and alignment.
Node plan_table(Node module, packing::PackOptions options, int64_t alignment);

// Sets the metrics pack.height, pack.lower_bound and pack.optimal.
void report_height(int64_t height, int64_t lower_bound);

}  // namespace tenon::pool_planner
