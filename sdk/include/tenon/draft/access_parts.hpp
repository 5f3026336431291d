// The parts that a load, a store and an `address_of` have in common.
#pragma once

#include <tenon/views.hpp>

namespace tenon {

// These two also serve a `decl_buffer` and a region.
inline Buffer buffer_of(Node access) { return Buffer(access[0]); }
inline Node data_of(Node access) { return buffer_of(access).data(); }

inline Nodes indices_of(Node access) {
  return access.operands(access.is<Store>() ? size_t{Store::Slot::indices} : Load::Slot::indices);
}

// After `flatten` it is the only one.
inline Node last_index_of(Node access) { return access[access.size() - 1]; }

}  // namespace tenon
