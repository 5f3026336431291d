#include "plumbing/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <tenon/call.hpp>
#include <tenon/draft/staged_file.hpp>

namespace tenon::plumbing {

std::optional<std::string> read_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  struct stat status{};
  int cause = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? 0 : EINVAL;
  std::string bytes(cause == 0 ? status.st_size : 0, '\0');
  for (size_t done = 0; cause == 0 && done < bytes.size();) {
    const ssize_t count = read(descriptor, &bytes[done], bytes.size() - done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      cause = count == 0 ? EIO : errno;
    }
  }
  close(descriptor);
  errno = cause;
  return cause == 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

bool write_file(const std::string& path, std::string_view bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (descriptor < 0) return false;
  const bool is_written = write_fully(descriptor, bytes);
  return close(descriptor) == 0 && is_written;
}

std::string system_message(std::string_view what, std::string_view path) {
  return fmt::format("{} '{}': {}", what, path, std::strerror(errno));
}

ScratchFolder::ScratchFolder() {
  const char* const base = std::getenv("TMPDIR");
  path_ = fmt::format("{}/tenon-XXXXXX", base != nullptr && base[0] == '/' ? base : "/tmp");
  if (mkdtemp(path_.data()) == nullptr) {
    throw Error({}, system_message("cannot make a folder to compile in, such as", path_));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::path(std::string_view name) const {
  return fmt::format("{}/{}", path_, name);
}

}  // namespace tenon::plumbing
