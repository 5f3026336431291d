#pragma once

#include <tenon/node.hpp>

namespace tenon::ethosu_reorder {

// The module's attributes in which `reorder-copies` leaves the code generator what it must show.
inline constexpr std::string_view kTimingAttr = "ethosu.timing";
inline constexpr std::string_view kTradeoffAttr = "ethosu.tradeoff";

Node reorder_copies(Node module);
Node merge_copies(Node module);

}  // namespace tenon::ethosu_reorder
