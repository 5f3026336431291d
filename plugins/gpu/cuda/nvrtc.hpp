// Compiles kernels with NVIDIA's NVRTC.
#pragma once

#include <string>
#include <string_view>

namespace tenon::cuda {

// PTX for a virtual architecture such as "compute_80", a cubin for a real one such as "sm_90".
std::string compile_with_nvrtc(std::string_view source, const std::string& name,
                               const std::string& architecture);

}  // namespace tenon::cuda
