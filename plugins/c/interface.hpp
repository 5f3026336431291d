// The parts of the artifact that face its callers: the header, and the host device's way in.
#pragma once

#include <string>

#include "c/program.hpp"

namespace tenon::c {

// `run` is the signature of the function that runs the entry.
std::string header_text(const Program& program, const std::string& run);

// <prefix>_error_message, and <prefix>_invoke, which has one signature for all programs.
std::string interface_functions(Program& program);

}  // namespace tenon::c
