#include "driver/json.hpp"

#include <nlohmann/json.hpp>
#include <tenon/build.hpp>

#include "failure.hpp"

namespace tenon::kernel {
namespace {

using Json = nlohmann::json;

Json convert(Node node) {
  if (node.is<Int>())
    return node.dtype().is_bool() ? Json(node.integer() != 0) : Json(node.integer());
  if (node.is<Float>()) return node.real();
  if (node.is<Str>()) return node.text();
  if (!node) return nullptr;
  if (!node.is<List, Map>())
    throw Error("JSON cannot hold a '" + std::string(node.kind_name()) + "'");
  Json result = node.is<List>() ? Json::array() : Json::object();
  for (const Node item : node) result.push_back(convert(item));
  for (const auto& [key, value] : node.is<Map>() ? node.attrs() : Attrs()) {
    result[std::string(key)] = convert(value);
  }
  return result;
}

Node convert(const Json& json, int depth) {
  constexpr int kDeepest = 200;
  if (depth > kDeepest) throw Error("its JSON is nested too deep");
  if (json.is_boolean()) return boolean(json.get<bool>());
  if (json.is_number_integer()) return integer(json.get<int64_t>());
  if (json.is_number()) return real(json.get<double>(), kFloat64);
  if (json.is_string()) return str(json.get_ref<const std::string&>());
  if (json.is_null()) return {};
  Draft draft(json.is_array() ? List::kKind : Map::kKind);
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_array()) draft.operands.push_back(convert(*item, depth + 1));
    if (json.is_object()) draft.attrs.emplace_back(item.key(), convert(*item, depth + 1));
  }
  return draft.make();
}

}  // namespace

std::string to_json(Node node) {
  return convert(node).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Node from_json(std::string_view text, const std::string& file) {
  try {
    return convert(Json::parse(text), 0);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail({file}, message.substr(message.find("] ") + 2));
  }
}

}  // namespace tenon::kernel
