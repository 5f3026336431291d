// NumPy's .npz format: a zip archive of .npy files, stored or deflated.
//
// Only inflating is left to a library. Debian 12's minizip misreads members of 2 GiB or more, its
// libzip cannot be linked statically, and its libarchive would bring LGPL code with it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "npy.hpp"

namespace tenon::cli {

class Archive {
 public:
  static bool is_one(std::string_view file) { return file.starts_with("PK"); }

  // The bytes must outlive the archive. `path` is for messages.
  Archive(std::string_view file, std::string path);

  // In the file's order, without ".npy".
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] Array array(size_t index) const;

 private:
  struct Member {
    std::string name;
    uint64_t method;
    uint64_t checksum;
    uint64_t size;
    std::string_view packed;
  };

  void require(bool is_sound) const;
  [[nodiscard]] std::string_view bytes_at(uint64_t offset, uint64_t count) const;
  [[nodiscard]] uint64_t number_at(uint64_t offset, size_t width) const;
  uint64_t read_member(uint64_t entry);

  std::string_view file_;
  std::string path_;
  std::vector<Member> members_;
};

}  // namespace tenon::cli
