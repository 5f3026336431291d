// A planning problem with no program around it: buffers that have only a name, a size and
// lifetimes. An importer makes one, `plan-pools` gives it offsets, and a code generator writes
// those out. It is the global info "buffers", in columns, since it may have millions of rows.
#pragma once

#include <string>
#include <tenon/sdk.hpp>
#include <vector>

#include <tenon/draft/packing.hpp>

namespace tenon::packing {

struct BufferTable {
  std::vector<std::string> names;
  std::vector<PackItem> items;
  std::vector<int64_t> lines;  // in the input; 0 if it has none
};

// A module that holds the table, an empty entry, and a target for the code generator that writes
// the plan in the input's format. `source` is for that generator.
Node module_of(const BufferTable& table, std::string_view codegen, std::string_view source);

// None if the module has no table.
Node table_info(Node module);
BufferTable read_table(Node info);

Node with_offsets(Node module, const std::vector<int64_t>& offsets);

struct PlannedTable {
  std::string_view source;
  std::span<const int64_t> offsets;
};

// Fails unless the module has a table that was planned.
PlannedTable planned_table(Node module);

}  // namespace tenon::packing
