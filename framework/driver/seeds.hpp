// Random contents for the inputs that --verify makes up.
#pragma once

#include <span>
#include <tenon/node.hpp>

namespace tenon::kernel {

// How far integers range, from the widest down. An index or a count works only with the narrower.
enum class Spread : uint8_t { kAny, kSigned, kCounts, kIndices, kBits };

// The same bytes for the same arguments.
void fill_randomly(std::span<char> bytes, DType dtype, Spread spread, uint64_t seed);

// Whether an input's values may decide how long the program runs.
bool has_open_loops(Node module);

}  // namespace tenon::kernel
