// Funcs with a target for the CPU, which run there between the kernels.
//
// bind-threads inlines each call within a `cuda.on_cpu`. split-kernels makes a func of that, as it
// does of a kernel, and leaves a `cuda.call_on_cpu`. Such a func sees copies of whole tensors.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::cuda {

// The key in the `attrs` of a func that split-kernels has made for the CPU.
inline constexpr std::string_view kOnCpuKey = "on_cpu";

// Warns of what asks for the CPU and cannot have it: the entry, and a virtual device.
void warn_of_cpu_targets(Node module);

// `code` is an inlined call of `callee`. Keeps it on the CPU if the callee asks for that.
Node placed_by_target(Node module, Func callee, Node code);

Node expand_on_cpu(Node node);

// Those that split-kernels has made, in the module's order.
Nodes cpu_functions_in(Node module);

}  // namespace tenon::cuda
