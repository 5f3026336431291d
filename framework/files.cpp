#include "files.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "failure.hpp"

namespace tenon::kernel {
namespace {

constexpr size_t kLargest = size_t{2} << 30;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  fail({path}, fmt::format("cannot {} it: {}", verb, std::generic_category().message(errno)));
}

}  // namespace

void require_within_limit(const std::string& path, size_t bytes) {
  if (bytes >= kLargest) fail({path}, "it has 2 GiB or more, which is past tenon's limit");
}

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail_to("read", path);
  struct stat status{};
  const size_t stated =
      fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  std::string contents;
  size_t used = 0;
  // Growing as it goes serves pipes too, and keeps the bytes on the heap, which aligns them.
  while (used == contents.size()) {
    require_within_limit(path, std::max(used, stated));
    contents.resize(used == 0 ? std::max<size_t>(stated + 1, 32) : std::min(2 * used, kLargest));
    used += std::fread(contents.data() + used, 1, contents.size() - used, file.get());
  }
  if (std::ferror(file.get()) != 0) fail_to("read", path);
  contents.resize(used);
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  File file(std::fopen(path.c_str(), "wbe"), std::fclose);
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fclose(file.release()) != 0) {
    fail_to("write", path);
  }
}

}  // namespace tenon::kernel
