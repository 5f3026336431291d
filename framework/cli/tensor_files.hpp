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

// The tensors at one step along their leading axis.
host::Arguments step_of(host::Arguments tensors, int64_t step);

class Inputs {
 public:
  // In a sequence, each file's leading axis counts the calls.
  Inputs(const host::Strings& arguments, bool is_sequence);

  [[nodiscard]] int64_t calls() const { return calls_; }
  [[nodiscard]] host::Arguments arguments(int64_t call = 0) const {
    return is_sequence_ ? step_of(arguments_, call) : arguments_;
  }

  // The first call's, but with no data where a later call has others.
  [[nodiscard]] host::Arguments examples() const;

 private:
  void add(std::pair<std::string, Array> named, const std::string& path);

  std::deque<std::pair<std::string, Array>> arrays_;
  host::Arguments arguments_;
  bool is_sequence_;
  int64_t calls_ = 1;
};

}  // namespace tenon::cli
