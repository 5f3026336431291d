// Starting other programs. No shell ever sees the words of a command.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::support {

using Words = std::vector<std::string>;

Words split(std::string_view text, char separator);

// The path that the name stands for, by $PATH; empty if there is no such program.
std::string find_program(const std::string& name);

struct Launch {
  std::string_view what;  // for messages: "the C compiler"
  std::string log;        // the file that gets all that it prints
  std::string folder{};   // NOLINT(readability-redundant-member-init): its current one, if not ours
  int64_t seconds = 0;    // after which it is killed, if not 0
};

enum class Ending : uint8_t { kSucceeded, kFailed, kTimedOut };

// Waits for the program's end. Throws if it cannot be started.
Ending run_program(Words command, const Launch& launch);

}  // namespace tenon::support
