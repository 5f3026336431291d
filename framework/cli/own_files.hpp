// The files that the command line itself reads and writes. No output may be an input or another
// output, whether that is the command line's or the library's.
#pragma once

#include <optional>
#include <string>
#include <tenon/host.hpp>
#include <utility>
#include <vector>

#include "../file_set.hpp"
#include "arguments.hpp"

namespace tenon::cli {

class OwnFiles {
 public:
  // Throws if an output clashes with another argument, or could not be written.
  explicit OwnFiles(const Arguments& arguments);

  // False if the event tells of a file that clashes. The library's call must then be cancelled.
  [[nodiscard]] bool allows(const TenonEvent& event);

  // Throws if one did.
  void require_no_clash() const;

 private:
  void note_read(const std::string& path);
  void note_written(const std::string& path);

  FileSet inputs_;
  FileSet outputs_;
  std::optional<std::pair<std::string, std::string>> clash_;  // its path and cause
};

// Throws if it cannot be read.
std::string read_file(const std::string& path);

// Writes all of the files, each given as its path and contents, or none.
void write_all(const std::vector<std::pair<std::string, std::string>>& files);

}  // namespace tenon::cli
