// Vector operations for which GCC's vector extension has no operator, or gives slow code.
#pragma once

#include <string>

#include <tenon/draft/c_printer.hpp>

namespace tenon::c {

// The operation on `a`, `b` and `c` through x86 intrinsics; empty if there is no short way.
// `vector_bytes` is 32 for AVX2 and 64 for AVX-512.
std::string x86_expression(const c_printer::Operation& operation, int vector_bytes);

}  // namespace tenon::c
