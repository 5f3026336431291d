// Reads the tensors that a model stores: in its own file, or in files beside it.
#pragma once

#include <filesystem>
#include <map>

#include "onnx/common.hpp"
#include "onnx/file/message.hpp"

namespace tenon::onnx {

class Constants {
 public:
  explicit Constants(std::string_view model_path) : model_path_(model_path) {}

  // A blob. Integers of 4 bits become bytes. Throws a Lack for other rare types.
  Node read(const Message& tensor);

  static bool has_four_bits(const Message& tensor);

 private:
  std::string_view external_bytes(const Message& tensor, size_t count);
  std::string_view file_at(std::string_view location);

  std::filesystem::path model_path_;
  std::map<std::string_view, std::string_view> files_;
};

}  // namespace tenon::onnx
