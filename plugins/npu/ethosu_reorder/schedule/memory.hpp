// How much SRAM an order needs. Storage is alive from the first job that touches it to the last.
#pragma once

#include <tenon/draft/packing.hpp>
#include "ethosu_reorder/schedule/program.hpp"

namespace tenon::ethosu_reorder {

// For each storage, in positions; empty if it is not planned or not touched.
Spans lifetimes_of(const Program& program, const Order& order);

// The bytes that are alive at each position, fixed feature maps included.
std::vector<int64_t> live_bytes(const Program& program, const Order& order);

// Addresses from the packer, which stops at any plan within `capacity`.
packing::Packing pack_order(const Program& program, const Order& order,
                            std::optional<int64_t> capacity = {});

// Adds a chart of the planned storage to the report.
void report_memory(std::string_view title, const Program& program, const Schedule& schedule);

// The end of the highest planned storage.
int64_t height_of(const Program& program, const Schedule& schedule);

}  // namespace tenon::ethosu_reorder
