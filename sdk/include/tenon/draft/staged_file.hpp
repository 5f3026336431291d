// A DRAFT: this header makes no promise, and may change in any release.
//
// Replacing a file in one step, so that it is as it was or wholly new. Failures are thrown as
// std::system_error.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace tenon {

// False on failure, with the cause in errno.
inline bool write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

// Gives a file or folder the mode of the one that it is to replace, if there is one. The group and
// the owner say whom that mode is for, so they go with it as far as this user may set them.
inline void keep_mode(const std::filesystem::path& replaced, const std::filesystem::path& fresh) {
  struct stat old{};
  if (lstat(replaced.c_str(), &old) != 0 || S_ISLNK(old.st_mode)) return;
  [[maybe_unused]] const int group_result = lchown(fresh.c_str(), -1, old.st_gid);
  chmod(fresh.c_str(), old.st_mode & 07777);  // some file systems have no modes
  [[maybe_unused]] const int owner_result = lchown(fresh.c_str(), old.st_uid, -1);
}

// The file that a user means by an output's path: the one behind its links. Throws for a link that
// leads nowhere, which would itself be replaced, and for a file or folder that may not be written.
inline std::filesystem::path output_file(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  fs::path file = fs::is_symlink(path) ? fs::canonical(path) : fs::absolute(path);
  if (access((fs::exists(file) ? file : file.parent_path()).c_str(), W_OK) != 0)
    throw std::system_error(errno, std::generic_category());
  return file;
}

// New contents, in a hidden file beside the target until `commit`. Hold interrupts
// (tenon/draft/interrupts.hpp) while one lives, or Ctrl-C leaves that file behind.
class StagedFile {
 public:
  // The hidden files' names, for fnmatch.
  static constexpr const char* kNames = ".tenon-[0-9]*-[0-9]*";

  // `mode` counts only if the target does not exist yet.
  StagedFile(std::filesystem::path target, std::string_view contents, mode_t mode = 0666)
      : target_(std::move(target)) {
    const int descriptor = create(std::filesystem::exists(target_) ? 0600 : mode);
    const bool is_written = write_fully(descriptor, contents);
    if (close(descriptor) != 0 || !is_written) {
      const int cause = errno;
      unlink(staged_.c_str());
      throw std::system_error(cause, std::generic_category());
    }
    keep_mode(target_, staged_);
  }
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() {
    if (!staged_.empty()) unlink(staged_.c_str());
  }

  void commit() {
    std::filesystem::rename(staged_, target_);
    staged_.clear();
  }

 private:
  int create(mode_t mode) {
    const std::string stem = ".tenon-" + std::to_string(getpid()) + "-";
    for (int count = 0;; ++count) {
      staged_ = target_.parent_path() / (stem + std::to_string(count));
      const int descriptor = open(staged_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      if (descriptor >= 0) return descriptor;
      if (errno != EEXIST) throw std::system_error(errno, std::generic_category());
    }
  }

  std::filesystem::path target_;
  std::filesystem::path staged_;
};

}  // namespace tenon
