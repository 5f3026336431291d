// Code of a GPU's program that stays on the CPU: a `cuda.on_cpu` around the body of an inlined
// func.
#pragma once

#include <string_view>
#include <tenon/sdk.hpp>

namespace tenon::gpu {

inline constexpr std::string_view kOnCpu = "cuda.on_cpu";

inline bool is_on_cpu(Node node) {
  return node.kind() >= TENON_CORE_KIND_COUNT && node.kind_name() == kOnCpu;
}

// `name` is the func's. What is on the CPU already within `code` becomes part of the whole.
Node on_cpu(Node code, Node name);

// Makes all that was to stay on the CPU the GPU's work, and warns of each func with that reason.
Node moved_to_gpu(Node code, std::string_view reason);

// For a pass that is about to give threads to a flat entry. A loop or a branch whose only work is
// on the CPU goes there whole. Work that the host could not reach without reading the GPU's memory
// is moved to the GPU.
Node with_cpu_code_settled(Node module);

}  // namespace tenon::gpu
