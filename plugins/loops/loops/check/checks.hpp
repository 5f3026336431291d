// The parts of `check-loops`. Each looks at funcs whose blocks are lowered, but which still have
// their axes: flattening would lose what the analyses need.
#pragma once

#include <tenon/analysis/accesses.hpp>
#include <unordered_map>
#include <unordered_set>

#include "loops/passes.hpp"

namespace tenon::loops {

// Throws if an access is sure to be out of bounds.
void check_indices(Func function);

// What has to change for a func's marks to be true. Loops are named by their counters.
struct Mending {
  std::unordered_set<Node> serial;
  std::unordered_map<Node, Node> homes;  // for some pointers, the loop that gets their allocation
};

Mending check_marks(Node module, Func function, analysis::Dependences& dependences);

// For the func that was checked, or the one that it was lowered from.
Node mended(Node function, const Mending& mending);

// Whether the statements surely write each of the first `bytes` bytes behind the pointer.
bool writes_whole(Node module, Node statements, Node pointer, int64_t bytes);

// The same for a parameter of a func that is handed a compact tensor of this shape.
bool writes_whole_param(Node module, Func function, size_t position, Node shape);

// The entry, with the attribute "partial" on each output that it may leave partly unwritten.
Node with_partial_outputs_marked(Node lowered_module, Node entry);

}  // namespace tenon::loops
