// Whole files in and out, with errors that name the file and the reason.
#pragma once

#include <string>
#include <string_view>

namespace tenon::kernel {

// Fails for a file that is too large to be a program.
void require_within_limit(const std::string& path, size_t bytes);

// The result is aligned to 16 bytes, however short it is.
std::string read_file(const std::string& path);

void write_file(const std::string& path, std::string_view contents);

}  // namespace tenon::kernel
