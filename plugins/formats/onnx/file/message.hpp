// The fields of one Protocol Buffers message. They refer to the file's bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnx/file/schema.hpp"

namespace tenon::onnx {

// Malformed bytes throw a protozero::exception. An absent field reads as 0, or as empty.
class Message {
 public:
  Message() = default;
  explicit Message(std::string_view bytes);

  [[nodiscard]] bool has(schema::Tag tag) const;
  [[nodiscard]] int64_t integer(schema::Tag tag) const;
  [[nodiscard]] std::string_view text(schema::Tag tag) const;
  [[nodiscard]] Message message(schema::Tag tag) const { return Message(text(tag)); }

  // Repeated fields. Numbers may be packed or not.
  [[nodiscard]] std::vector<int64_t> integers(schema::Tag tag) const;
  [[nodiscard]] std::vector<std::string_view> texts(schema::Tag tag) const;
  [[nodiscard]] std::vector<Message> messages(schema::Tag tag) const;
  [[nodiscard]] std::string bytes_of_floats(schema::Tag tag) const;

 private:
  struct Field {
    schema::Tag tag;
    bool is_integer;
    int64_t integer;
    std::string_view bytes;
  };

  std::vector<Field> fields_;
};

}  // namespace tenon::onnx
