// The little of the file system that plugins need.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tenon/draft/interrupts.hpp>

namespace tenon::plumbing {

// On failure these leave the cause in errno.
std::optional<std::string> read_file(const std::string& path);
bool write_file(const std::string& path, std::string_view bytes);

// "cannot read 'x': No such file or directory"
std::string system_message(std::string_view what, std::string_view path);

// A new private folder that is removed, with its files, when this ends. Ctrl-C waits for that, so
// keep one for a single piece of work, on one thread.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] std::string path(std::string_view name) const;

  [[nodiscard]] bool is_interrupted() const { return held_.has_come(); }

 private:
  HeldInterrupts held_;
  std::string path_;
};

}  // namespace tenon::plumbing
