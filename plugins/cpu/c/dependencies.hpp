// What one run of the C compiler depended on besides the artifact, as it reports that itself. The
// record is kept with the library, and checking it later costs no process.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/sdk.hpp>

#include "plumbing/files.hpp"
#include "plumbing/process.hpp"

namespace tenon::c {

class Dependencies {
 public:
  // Make it before the compiler starts. The reports go into the folder.
  explicit Dependencies(const plumbing::ScratchFolder& folder);

  // What makes GCC or Clang, and their linker, report.
  [[nodiscard]] plumbing::Words flags() const;
  [[nodiscard]] plumbing::Words environment() const;

  // The state of each file that was read, and of each place where a new file would be found in the
  // stead of one. Nothing, with a remark that says why, if that cannot be known.
  [[nodiscard]] std::optional<std::string> record(Node artifact, const plumbing::Words& command,
                                                  std::string_view log) const;

 private:
  const plumbing::ScratchFolder& folder_;
  timespec start_{};
};

// Whether all in the record is as it was.
bool is_current(std::string_view record);

// Changes whenever the file does, or is made or removed.
std::string stamp_of(const std::string& path);

// The text of a program that is a script, such as one that wraps a compiler; else empty.
std::string script_text(const std::string& program);

}  // namespace tenon::c
