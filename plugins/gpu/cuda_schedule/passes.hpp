// The passes, each from a module to a module, and the small things that they share.
#pragma once

#include <string_view>
#include <tenon/sdk.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/rounding.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::cuda_schedule {

// The most that a thread moves with one instruction.
inline constexpr int64_t kVectorBytes = 16;

// The annotation of a loop that gives its number of stages.
inline constexpr std::string_view kStagesKey = "pipeline_stages";

inline constexpr std::string_view kLdmatrix = "cuda.ldmatrix";

Node tile_matmul(Node module);
Node map_loops(Node module);
Node pipeline_stages(Node module);

inline Node quotient(Node a, int64_t b) {
  if (a.constant() >= 0) return integer(a.integer() / b, a.dtype());
  return b == 1 ? a : binary<FloorDiv>(a, b);
}

inline Node modulo(Node a, int64_t b) { return binary<FloorMod>(a, b); }
using tenon::ceil_div;
inline Node ceil_div(Node a, int64_t b) { return quotient(a + (b - 1), b); }

inline Node unrolled(Node counter, int64_t count, Node body) {
  return for_loop(counter, integer(0), integer(count), body, "unroll");
}

inline Buffer local_array(std::string_view name, int64_t count, DType element) {
  return buffer(name, integer_list({count}), element, "local");
}

inline Node launch(Node index, Node extent, std::string_view axis, Node body) {
  return make(LaunchThread::kKind, {index, extent, body}, {{"thread", str(axis)}});
}

}  // namespace tenon::cuda_schedule
