#include "onnx/file/message.hpp"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

namespace tenon::onnx {

Message::Message(std::string_view bytes) {
  using Wire = protozero::pbf_wire_type;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = fields_.emplace_back(Field{reader.tag(), false, 0, {}});
    if (reader.wire_type() == Wire::varint) {
      field.is_integer = true;
      field.integer = reader.get_int64();
    } else if (reader.wire_type() == Wire::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    } else {
      const char* const start = reader.data().data();
      reader.skip();
      field.bytes = {start, reader.data().data()};
    }
  }
}

bool Message::has(schema::Tag tag) const {
  return std::ranges::find(fields_, tag, &Field::tag) != fields_.end();
}

int64_t Message::integer(schema::Tag tag) const {
  const std::vector<int64_t> all = integers(tag);
  return all.empty() ? 0 : all.back();
}

std::string_view Message::text(schema::Tag tag) const {
  const std::vector<std::string_view> all = texts(tag);
  return all.empty() ? "" : all.back();
}

std::vector<int64_t> Message::integers(schema::Tag tag) const {
  std::vector<int64_t> all;
  for (const Field& field : fields_) {
    if (field.tag != tag) continue;
    if (field.is_integer) all.push_back(field.integer);
    const char* const end = field.bytes.data() + field.bytes.size();
    for (const char* next = field.bytes.data(); next != end;)
      all.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
  }
  return all;
}

std::vector<std::string_view> Message::texts(schema::Tag tag) const {
  std::vector<std::string_view> all;
  for (const Field& field : fields_) {
    if (field.tag == tag && !field.is_integer) all.push_back(field.bytes);
  }
  return all;
}

std::vector<Message> Message::messages(schema::Tag tag) const {
  std::vector<Message> all;
  for (const std::string_view bytes : texts(tag)) all.emplace_back(bytes);
  return all;
}

std::string Message::bytes_of_floats(schema::Tag tag) const {
  std::string all;
  for (const std::string_view bytes : texts(tag)) all += bytes;
  return all;
}

}  // namespace tenon::onnx
