// Tensors in NumPy's .npy format.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <tenon/dtype.hpp>
#include <vector>

namespace tenon::cli {

// Little-endian and row-major.
class Array {
 public:
  Array(DType dtype, std::vector<int64_t> shape);

  // Any version, byte order and layout. `path` is for messages.
  static Array parse(std::string_view file, const std::string& path);
  [[nodiscard]] std::string to_npy() const;

  // The dtype, the shape and the first elements, on one line.
  [[nodiscard]] std::string summary() const;

  DLTensor tensor();

 private:
  struct alignas(64) Line {
    char bytes[64];
  };

  [[nodiscard]] char* data() { return reinterpret_cast<char*>(lines_.data()); }
  [[nodiscard]] const char* data() const { return reinterpret_cast<const char*>(lines_.data()); }
  void fill_from_fortran_order(std::string_view bytes);

  DType dtype_;
  std::vector<int64_t> shape_;
  size_t size_;
  std::vector<Line> lines_;
};

}  // namespace tenon::cli
