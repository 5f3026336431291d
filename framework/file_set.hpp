// A set of files that knows each under any name: through symbolic links, hard links and "..". The
// kernel and the command line both keep outputs from inputs with it.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>

namespace tenon {

class FileSet {
 public:
  // The file need not exist yet. Devices and pipes are left out: writing them replaces nothing.
  void add(const std::string& path) {
    if (std::string identity = identity_of(path); !identity.empty())
      paths_.emplace(std::move(identity), path);
  }

  // The path by which this file was added; null if it was not.
  [[nodiscard]] const std::string* find(const std::string& path) const {
    const auto found = paths_.empty() ? paths_.end() : paths_.find(identity_of(path));
    return found != paths_.end() ? &found->second : nullptr;
  }

 private:
  static std::string identity_of(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) == 0) {
      if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return {};
      return std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
    }
    std::error_code unreachable;
    const std::filesystem::path whole = std::filesystem::absolute(path, unreachable);
    return std::filesystem::weakly_canonical(whole, unreachable) / "";  // "out" is also "out/"
  }

  std::map<std::string, std::string> paths_;
};

}  // namespace tenon
