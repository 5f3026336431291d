#include "allocators/trace.hpp"

#include <fmt/core.h>

#include <tenon/call.hpp>
#include <tenon/draft/interrupts.hpp>
#include <tenon/draft/staged_file.hpp>

namespace tenon::allocators {

Trace::Trace(const std::string& path) {
  try {
    file_ = output_file(path);
    if (std::filesystem::exists(file_) && !std::filesystem::is_regular_file(file_))
      throw Error({}, fmt::format("the trace '{}' must be a plain file", path));
    const HeldInterrupts held;
    const StagedFile trial(file_, "");
  } catch (const std::system_error& error) {
    throw Error({}, fmt::format("cannot write the trace '{}': {}", path, error.code().message()));
  }
}

Trace::~Trace() {
  if (rows_.empty()) return;
  try {
    std::string text = "id,lower,upper,size,alignment\n";
    for (const Row& row : rows_) {
      text += fmt::format("{},{},{},{},{}\n", &row - rows_.data(), row.lower,
                          row.upper != 0 ? row.upper : now_, row.bytes, row.alignment);
    }
    const HeldInterrupts held;
    StagedFile(file_, text).commit();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // There is nobody left to tell, so the file stays as it was.
  }
}

}  // namespace tenon::allocators
