// The files that --input and --output name.
#pragma once

#include <deque>
#include <string>
#include <tenon/host.hpp>
#include <utility>
#include <vector>

#include "npy.hpp"

namespace tenon::cli {

struct TensorFile {
  std::string name;  // empty: the next in the program's order
  std::string path;

  // From "[NAME=]PATH".
  explicit TensorFile(const std::string& argument);
};

class Inputs {
 public:
  explicit Inputs(const host::Strings& arguments);

  [[nodiscard]] const host::Arguments& arguments() const { return arguments_; }

 private:
  std::deque<std::pair<std::string, Array>> arrays_;
  host::Arguments arguments_;
};

// For a file that is written last, so that its failure would leave the others behind.
void require_writable(const std::string& path);

// Writes all of the files, each given as its path and contents, or none.
void write_all(const std::vector<std::pair<std::string, std::string>>& files);

}  // namespace tenon::cli
