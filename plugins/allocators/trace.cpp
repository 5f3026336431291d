#include "trace.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <tenon/call.hpp>

#include "support/files.hpp"

namespace tenon::allocators {

Trace::Trace(std::string path)
    : path_(std::move(path)),
      staged_(fmt::format("{}.{}-{}", path_, getpid(), static_cast<void*>(this))) {
  struct stat existing{};
  if (stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode))
    throw Error({}, fmt::format("the trace '{}' must be a plain file", path_));
  std::FILE* const file = std::fopen(staged_.c_str(), "we");
  if (file == nullptr) throw Error({}, support::system_message("cannot write the trace", path_));
  std::fclose(file);
  std::remove(staged_.c_str());
}

// There is nobody left to tell of a failure, so the file then stays as it was.
Trace::~Trace() {
  std::FILE* const file = rows_.empty() ? nullptr : std::fopen(staged_.c_str(), "we");
  if (file == nullptr) return;
  std::fputs("id,lower,upper,size,alignment\n", file);
  for (const Row& row : rows_) {
    std::fprintf(file, "%td,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n", &row - rows_.data(),
                 row.lower, row.upper != 0 ? row.upper : now_, row.bytes, row.alignment);
  }
  const bool has_failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || has_failed || std::rename(staged_.c_str(), path_.c_str()) != 0)
    std::remove(staged_.c_str());
}

}  // namespace tenon::allocators
