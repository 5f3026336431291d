#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"

namespace tenon::cli {
namespace {

using Json = nlohmann::json;

std::string text_at(const Json& object, const char* key) {
  if (!object.contains(key)) return {};
  if (object[key].is_string()) return object[key];
  if (!object[key].is_array()) return object[key].dump();
  std::string text;
  for (const Json& item : object[key]) {
    text.append(text.empty() ? "" : ", ")
        .append(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return text;
}

// Each section of a manifest that lists things by name.
std::vector<std::pair<std::string, Json>> sections_of(const Json& plugin) {
  std::vector<std::pair<std::string, Json>> sections;
  for (const char* key : {"importer", "pass", "codegen", "device", "allocator", "kind"}) {
    if (plugin.contains(key)) sections.emplace_back(key, plugin[key]);
  }
  const Json services = plugin.value("service", Json::object());
  for (const auto& service : services.items())
    sections.emplace_back(service.key(), service.value());
  return sections;
}

std::string summary_of(const Json& plugin) {
  std::string text = fmt::format("{} {}: {}\n", text_at(plugin, "name"), text_at(plugin, "version"),
                                 text_at(plugin, "help"));
  for (const auto& [section, rows] : sections_of(plugin)) {
    std::string names;
    for (const auto& row : rows.items()) names.append(" ").append(row.key());
    text += section == "kind" ? fmt::format("  kinds: {}\n", rows.size())
                              : fmt::format("  {}:{}\n", section, names);
  }
  const Json infos = plugin.value("info", Json::object());
  for (const auto& [key, tables] : infos.items()) {
    std::string names;
    for (const Json& table : tables) {
      if (table.contains("name")) names.append(" ").append(text_at(table, "name"));
    }
    text +=
        fmt::format("  {}:{}\n", key, names.empty() ? fmt::format(" {}", tables.size()) : names);
  }
  if (plugin.contains("needs")) text += fmt::format("  needs: {}\n", text_at(plugin, "needs"));
  return text;
}

std::string details_of(const std::string& section, const std::string& name, const Json& row) {
  std::string text = fmt::format("\n{} {}: {}\n", section, name, text_at(row, "help"));
  for (const char* key :
       {"requires", "provides", "extensions", "pipeline", "signature", "spellings"}) {
    if (row.contains(key)) text += fmt::format("  {}: {}\n", key, text_at(row, key));
  }
  const Json options = row.value("options", Json::object());
  for (const auto& item : options.items()) {
    const Json& option = item.value();
    text += fmt::format("  {} ({}{}): {}\n", item.key(),
                        text_at(option, option.contains("choices") ? "choices" : "type"),
                        option.contains("default") ? "; default " + option["default"].dump() : "",
                        text_at(option, "help"));
  }
  return text;
}

}  // namespace

void list_plugins(const Arguments& arguments, const host::Context& context, Report& report) {
  const std::string& wanted = arguments.plugin_name;
  const std::string json = context.describe(wanted);
  if (arguments.schema) return report.add_result("schema", pipeline_schema(json));
  if (arguments.json) return report.add_result("plugins", json);
  for (const Json& plugin : Json::parse(json)) {
    std::string text = summary_of(plugin);
    if (!wanted.empty()) text += fmt::format("  path: {}\n", text_at(plugin, "path"));
    for (const auto& [section, rows] : sections_of(plugin)) {
      for (const auto& row : rows.items()) {
        if (wanted == text_at(plugin, "name") || wanted == row.key())
          text += details_of(section, row.key(), row.value());
      }
    }
    report.add_result("plugins", text);
  }
}

}  // namespace tenon::cli
