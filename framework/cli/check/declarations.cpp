// Whether all that a manifest declares is there: other plugins' kinds, its infos, and its tables.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tenon/draft/catalog.hpp>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

// Runs `work` where it can use the SDK. Reading a program also checks the rows of all kinds.
void with_the_sdk(const Subject& subject, const std::function<void()>& work) {
  const host::Context context = subject.context();
  add_work(context, [&](Node module) {
    work();
    return module;
  });
  static_cast<void>(context.compile(
      {.input = subject.programs[0], .passes = {kWorkPass}, .flags = TENON_COMPILE_TEXT_ONLY}));
}

bool is_defined(const std::string& space) {
  for (TenonKind kind = TENON_CORE_KIND_COUNT; kind_info(kind) != nullptr; ++kind) {
    if (from_abi(kind_info(kind)->name).starts_with(space + ".")) return true;
  }
  return false;
}

// Of an interface that the kernel does not know, only this much can be said.
bool has_a_member(const uint64_t* table) {
  const std::span words(table, table[0] / sizeof(uint64_t));
  return words.size() > 1 &&
         std::any_of(words.begin() + 1, words.end(), [](uint64_t word) { return word != 0; });
}

}  // namespace

std::vector<std::pair<std::string, std::string>> components_of(const nlohmann::json& plugin) {
  const nlohmann::json empty = nlohmann::json::object();
  nlohmann::json interfaces = plugin.value("service", empty);
  for (const auto& [section, interface] : kSections)
    interfaces[interface].update(plugin.value(section, empty));
  std::vector<std::pair<std::string, std::string>> components;
  for (const auto& [interface, rows] : interfaces.items()) {
    for (const auto& row : rows.items()) components.emplace_back(interface, row.key());
  }
  const nlohmann::json kinds = plugin.value("kind", empty);
  for (const auto& [kind, row] : kinds.items()) {
    for (const std::string& service : row.value("services", host::Strings())) {
      const size_t at = std::min(service.find('@'), service.size());
      components.emplace_back(service.substr(0, at), kind + service.substr(at));
    }
  }
  return components;
}

void check_declarations(const Subject& subject, const nlohmann::json& plugin) {
  with_the_sdk(subject, [&] {
    for (const std::string& space : plugin.value("needs", host::Strings())) {
      if (is_defined(space)) continue;
      throw Error({}, fmt::format("it needs the kinds '{}.*', which no plugin defines; name that "
                                  "plugin's folder with --plugin-path",
                                  space));
    }
    const nlohmann::json infos = plugin.value("info", nlohmann::json::object());
    for (const auto& tables : infos.items()) catalog(tables.key());
  });
}

void check_tables(const Subject& subject, const nlohmann::json& plugin) {
  with_the_sdk(subject, [&] {
    for (const auto& [interface, name] : components_of(plugin)) {
      // The kernel loads it, and checks the functions of the interfaces that it knows.
      if (has_a_member(acquire<uint64_t>(interface, name, Need::kRequired).table)) continue;
      throw Error({}, fmt::format("the table of '{}' ({}) is all null, or its size is not set",
                                  name, interface));
    }
  });
}

}  // namespace tenon::cli::check
