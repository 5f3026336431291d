// Buffers in, and their plan out, in MiniMalloc's CSV format.
#pragma once

#include <string_view>
#include <tenon/node.hpp>

namespace tenon::pool_planner {

Node read_buffers(std::string_view path, std::string_view contents);

Node write_plan(Node module);

}  // namespace tenon::pool_planner
