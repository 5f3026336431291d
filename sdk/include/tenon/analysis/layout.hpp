// Where a buffer's elements lie, and what its symbols are once it is given real storage.
#pragma once

#include <string>
#include <tenon/sdk.hpp>
#include <utility>
#include <vector>

namespace tenon::analysis {

// int32 if every offset in the buffer is a constant that fits, and its shape is not in int64.
DType offset_type(Buffer buffer);

// In elements, of the offset type: the declared strides, or else the row-major ones.
Nodes strides_of(Buffer buffer);

// The element's distance from the buffer's pointer, in elements. A vector if the last index is.
Node flat_index(Buffer buffer, const Nodes& indices);

// How many elements there are from the buffer's pointer to its end.
Node span_of(Buffer buffer);

// The product of the extents, as an int64. Equal factors in another order give an equal tree.
Node element_count(Node shape);

// Whether an element's only index is its distance from the pointer.
bool is_flat(Buffer buffer);

// The variables in the buffer's shape, strides and offset, in order of first mention.
Nodes layout_symbols(Buffer buffer);

// Storage as a `match_buffer` or a call hands it to a buffer.
struct Layout {
  Nodes shape;
  Nodes strides;
  Node offset;  // none for 0
};

Layout layout_of(Buffer buffer);

// Pairs each part of the buffer's layout with the actual one; no pair for an offset that the buffer
// lacks. Leading extents that the buffer lacks are skipped.
using Equations = std::vector<std::pair<Node, Node>>;
Equations match_layout(Buffer buffer, const Layout& actual);

// Solves equations such as `n + 1 == extent` for the unknowns, into `values`, and leaves those that
// it did not use. An unknown that no equation gives is an error.
void solve(Equations& equations, const Nodes& unknowns, Substitution& values);

// An `assert` that two extents, strides or offsets are equal, unless `is_free` holds. None if that
// is certain, and an error with the message if the opposite is.
Node check_equal(Node stated, Node actual, const std::string& message, Node is_free = {});

// Those assertions for all the buffers of a call, to go before it.
Nodes check_arguments(Call call, Func callee, Node is_skipped = {});

}  // namespace tenon::analysis
