// Cross-compiling an artifact, with the files in firmware/ around it.
#pragma once

#include <string>
#include <tenon/sdk.hpp>

#include "arm/boards.hpp"
#include "support/files.hpp"

namespace tenon::arm {

inline constexpr std::string_view kImage = "image.elf";

// The tool's absolute path, or an error that says how to get it.
std::string path_of(const Tool& tool);

// The start of what a tool has printed.
std::string read_log(const std::string& path);

// Writes `kImage` in the folder. On a bare board it also reports `run.flash_bytes`.
void build_firmware(Node artifact, const Board& board, const support::ScratchFolder& folder);

}  // namespace tenon::arm
