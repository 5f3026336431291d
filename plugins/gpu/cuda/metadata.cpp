#include "cuda/metadata.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

namespace tenon::cuda {
namespace {

using Json = nlohmann::json;

template <typename Number>
void put(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

// Once it has run past the end, it gives zeros.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool has_ended_exactly() const { return is_valid_ && rest_.empty(); }

  template <typename Number>
  Number number() {
    Number value{};
    const std::string_view bytes = take(sizeof value);
    if (is_valid_) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  std::string text() { return std::string(take(number<uint64_t>())); }

  template <typename Read>
  auto items(const Read& read) {
    std::vector<decltype(read())> all;
    for (auto count = number<uint64_t>(); count > 0 && is_valid_; --count) all.push_back(read());
    return all;
  }

 private:
  std::string_view take(uint64_t count) {
    is_valid_ = is_valid_ && count <= rest_.size();
    if (!is_valid_) return {};
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view rest_;
  bool is_valid_ = true;
};

FunctionInfo read_function(Cursor& cursor, bool has_extra_tags) {
  cursor.text();  // the key, which repeats the name
  FunctionInfo info;
  info.name = cursor.text();
  info.arg_types = cursor.items([&] { return DType::unpack(cursor.number<uint32_t>()); });
  info.tags = cursor.items([&] { return cursor.text(); });
  if (has_extra_tags) info.arg_extra_tags = cursor.items([&] { return cursor.number<int32_t>(); });
  return info;
}

}  // namespace

std::string write_json(const std::vector<FunctionInfo>& functions) {
  Json all = Json::object();
  for (const FunctionInfo& info : functions) {
    Json types = Json::array();
    for (const DType type : info.arg_types) types.push_back(type.name());
    // Readers before v0.21 refuse `arg_extra_tags`, and later ones do not need it.
    all[info.name] = {{"name", info.name}, {"arg_types", types}, {"launch_param_tags", info.tags}};
  }
  return Json{{"tvm_version", "0.1.0"}, {"func_info", all}}.dump(2, ' ', false,
                                                                 Json::error_handler_t::replace) +
         "\n";
}

std::vector<FunctionInfo> read_json(std::string_view text) {
  std::vector<FunctionInfo> functions;
  try {
    const Json root = Json::parse(text);
    for (const Json& entry : root.at("func_info")) {
      FunctionInfo& info = functions.emplace_back();
      entry.at("name").get_to(info.name);
      for (const auto& name : entry.at("arg_types").get<std::vector<std::string>>()) {
        const std::optional<DType> type = DType::parse(name == "handle64" ? "handle" : name);
        if (!type) throw Error(fmt::format("'{}' is not a dtype", name));
        info.arg_types.push_back(*type);
      }
      for (const char* key : {"thread_axis_tags", "launch_param_tags"}) {
        if (entry.contains(key)) entry.at(key).get_to(info.tags);
      }
      if (entry.contains("arg_extra_tags")) entry.at("arg_extra_tags").get_to(info.arg_extra_tags);
    }
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw Error(fmt::format("this is not TVM's launch metadata: {}",
                            message.substr(message.find("] ") + 2)));
  }
  return functions;
}

std::string write_binary(const DeviceModule& module, bool has_extra_tags) {
  std::string out;
  put_text(out, module.format);
  put<uint64_t>(out, module.functions.size());
  for (const FunctionInfo& info : module.functions) {
    put_text(out, info.name);
    put_text(out, info.name);
    put<uint64_t>(out, info.arg_types.size());
    for (const DType type : info.arg_types) put<uint32_t>(out, type.packed());
    put<uint64_t>(out, info.tags.size());
    for (const std::string& tag : info.tags) put_text(out, tag);
    if (!has_extra_tags) continue;
    put<uint64_t>(out, info.arg_extra_tags.size());
    for (const int32_t tag : info.arg_extra_tags) put(out, tag);
  }
  put_text(out, module.code);
  return out;
}

DeviceModule read_binary(std::string_view bytes) {
  for (const bool has_extra_tags : {true, false}) {
    Cursor cursor(bytes);
    DeviceModule module{cursor.text(),
                        cursor.items([&] { return read_function(cursor, has_extra_tags); }),
                        cursor.text()};
    if (cursor.has_ended_exactly()) return module;
  }
  throw Error("this is not a device module in either of TVM's binary layouts");
}

}  // namespace tenon::cuda
