// Reads a plugin's manifest out of its file, without running or even mapping any of its code.
#pragma once

#include <optional>
#include <string>

namespace tenon::kernel {

// Nothing for a sound library that is not a plugin. Fails for a file that is not a library of this
// machine, or is cut short: the system's loader would die of that with a bus error.
std::optional<std::string> read_embedded_manifest(const std::string& path);

}  // namespace tenon::kernel
