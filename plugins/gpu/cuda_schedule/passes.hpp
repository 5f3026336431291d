// The passes, each from a module to a module, and the small things that they share.
#pragma once

#include <string_view>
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

// The annotation of a loop that gives its number of stages.
inline constexpr std::string_view kStagesKey = hints::kStages;

Node tile_matmul(Node module);
Node map_loops(Node module);
Node pipeline_stages(Node module);

inline Node launch(Node index, Node extent, std::string_view axis, Node body) {
  return make(LaunchThread::kKind, {index, extent, body}, {{"thread", str(axis)}});
}

}  // namespace tenon::cuda_schedule
