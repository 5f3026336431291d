// Cross-compiling an artifact, with the files in firmware/ around it.
#pragma once

#include <string>
#include <tenon/sdk.hpp>

#include "arm/boards.hpp"
#include "plumbing/files.hpp"

namespace tenon::arm {

// The tool's absolute path, or an error that says how to get it.
std::string path_of(const Tool& tool);

// The start of what a tool has printed.
std::string start_of(const std::string& log);

// Gives the path.
std::string write_into(const plumbing::ScratchFolder& folder, std::string_view name,
                       std::string_view contents);

// Gives the linked image. On a bare board it also reports `run.flash_bytes`.
std::string build_firmware(Node artifact, const Board& board);

}  // namespace tenon::arm
