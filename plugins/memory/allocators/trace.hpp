// Records requests, and writes them as the packer's CSV when it ends. Time counts requests and
// frees.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::allocators {

class Trace {
 public:
  // Fails now if the file could not be written later.
  explicit Trace(const std::string& path);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Gives the row.
  size_t begin(uint64_t bytes, uint64_t alignment) {
    rows_.push_back({now_++, 0, bytes, alignment});
    return rows_.size() - 1;
  }
  void end(size_t row) { rows_[row].upper = now_++; }

 private:
  struct Row {
    uint64_t lower;
    uint64_t upper;  // 0 while it is live
    uint64_t bytes;
    uint64_t alignment;
  };

  std::string file_;
  std::vector<Row> rows_;
  uint64_t now_ = 0;
};

}  // namespace tenon::allocators
