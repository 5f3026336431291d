#pragma once

#include <string_view>
#include <tenon/sdk.hpp>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::cuda {

inline constexpr std::string_view kSizeTag = "tir.use_dyn_shared_memory";

// The module attribute that holds kernels which are already compiled, in TVM's binary layout.
inline constexpr std::string_view kCompiledKey = "cuda.compiled";

Node choose_card(Node module);
Node bind_threads(Node module);
Node legalize(Node module);
Node split_kernels(Node module);

// Sets the metrics `cuda.*` for a func whose kernels are gathered.
void report_work(Func host);

Node generate(Node module);
Node import_compiled(std::string_view path, std::string_view contents);

}  // namespace tenon::cuda
