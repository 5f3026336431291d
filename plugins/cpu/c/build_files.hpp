// The files that bring an artifact into a build: a CMake fragment, and a Zephyr module.
#pragma once

#include "c/program.hpp"

namespace tenon::c {

// The artifact's files, with those added that build its C.
Node with_build_files(const Program& program, Node files);

}  // namespace tenon::c
