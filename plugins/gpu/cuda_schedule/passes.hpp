// The passes, each from a module to a module, and the small things that they share.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>
#include <tenon/analysis/bounds.hpp>
#include <tenon/sdk.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/builder.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/schedule_hints.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::cuda_schedule {

using builder::ceil_div;
using builder::local_buffer;
using builder::modulo;
using builder::quotient;

// The most that a thread moves with one instruction.
inline constexpr int64_t kVectorBytes = 16;

Node tile_attention(Node module);
Node split_sums(Node module);
Node tile_matmul(Node module);
Node map_loops(Node module);
Node pipeline_stages(Node module);

inline bool has_loops(Node code) {
  return contains(code, [](Node node) { return node.is<For, While>(); });
}

inline bool is_doubtful_division(Node node, analysis::Bounds& bounds) {
  return node.is<Div, Mod, FloorDiv, FloorMod>() && node.dtype().is_integer() &&
         bounds.range(node[1]).contains(0);
}

// Such a value is pure, but must not be computed where the program would not compute it.
inline bool may_divide_by_zero(Node value, analysis::Bounds& bounds) {
  return contains(value, [&](Node node) { return is_doubtful_division(node, bounds); });
}

// The least power of two that holds the count, within these limits.
inline int64_t fitted(int64_t count, int64_t least, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::clamp(count, least, most)));
}

inline Node launch(Node index, Node extent, std::string_view axis, Node body) {
  return make(LaunchThread::kKind, {index, extent, body}, {{"thread", str(axis)}});
}

}  // namespace tenon::cuda_schedule
