// Reading the result of pool planning, for code generators and devices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::analysis {

struct Pool {
  std::string name;
  bool is_constant = false;
  int64_t bytes = 0;           // as planned
  int64_t alignment = 1;       // of its start
  std::string section;         // the linker's; empty if the pool names none
  bool is_persistent = false;  // it holds state, and nothing else
};

// The pools that hold something, in their declared order. Empty before planning.
std::vector<Pool> planned_pools(Node module);

struct Placement {
  std::string_view pool;
  int64_t offset = 0;  // in bytes
};

// Where an `allocate`, an `allocate_const` or one of the entry's buffers lies, if it was planned.
std::optional<Placement> placement_of(Node storage);

// Whether one of the entry's buffers is an input that was placed where no run overwrites it.
inline bool is_preserved(Node param) { return param.attr("preserved").integer() != 0; }

// State is an `allocate` in the entry that keeps its bytes from one call to the next. Until it is
// planned, its scope is "state". This gives the blob that it starts from; none for other storage.
Node initial_state(Node storage);

// The scope in a pointer's type.
std::string_view scope_of(Node pointer);

// The size of an `allocate`, an `allocate_const` or a compact buffer, if it is constant.
std::optional<int64_t> constant_bytes(Node storage);

// The "pools" entry of an artifact's manifest.
Node describe_pools(Node module);

}  // namespace tenon::analysis
