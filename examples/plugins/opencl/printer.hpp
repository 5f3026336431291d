// OpenCL C 1.2 as a dialect of the SDK's C printer.
#pragma once

#include <string>
#include <tenon/draft/c_unit.hpp>
#include <unordered_map>

namespace opencl {

// The weights of all kernels. They go to global memory, since `__constant` may hold only 64 KiB.
struct Constants {
  std::string bytes;
  std::unordered_map<tenon::Node, size_t> offsets;  // by blob
};

// What printed code takes for granted.
std::string preamble();

// A kernel takes four buffers: `memory` with the tensors and the workspace, `constants`, `status`
// for the code of a failure, and `shared`. Then come its own parameters, as 64 bits each; a pointer
// is an offset in `memory`.
std::string print_kernel(tenon::c_printer::CUnit& unit, Constants& constants, tenon::Func function,
                         const std::string& title);

}  // namespace opencl
