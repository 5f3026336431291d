#pragma once

#include <tenon/sdk.hpp>

namespace opencl {

// The artifact has two files, and under "opencl" the launch plan with the kernels' "failures".
tenon::Node generate(tenon::Node module);

}  // namespace opencl
