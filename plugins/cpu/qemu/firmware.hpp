// Cross-compiling an artifact, with firmware/main.c and the board's files around it.
#pragma once

#include <string>
#include <tenon/sdk.hpp>

#include "plumbing/files.hpp"
#include "qemu/board.hpp"

namespace tenon::qemu {

inline constexpr std::string_view kImage = "image.elf";

// The start of what a tool has printed.
std::string start_of(const std::string& log);

// Gives the path.
std::string write_into(const plumbing::ScratchFolder& folder, std::string_view name,
                       std::string_view contents);

// Gives the linked image. On a bare board it also reports `run.flash_bytes`.
std::string build_firmware(Node artifact, const Board& board);

}  // namespace tenon::qemu
