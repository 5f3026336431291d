// NumPy's .npz format: a zip archive of .npy files, stored or deflated.
#pragma once

#include <minizip/unzip.h>

#include <memory>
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
    uint64_t size;
    unz64_file_pos position;
  };

  void require(bool is_sound) const;

  // Adds the current member, and gives its packed bytes.
  uint64_t add_member();

  std::string path_;
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  std::vector<Member> members_;
};

}  // namespace tenon::cli
