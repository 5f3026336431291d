// The one user of toml++, which is slow to compile.
#define TOML_ENABLE_FORMATTERS 0
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "config.hpp"

namespace tenon::kernel {
namespace {

Place place_of(const toml::source_region& region, const SharedText& file) {
  return {file, region.begin.line, region.begin.column};
}

// toml++ bounds the nesting of values but not of dotted keys, and frees its tables recursively.
void refuse_deep_keys(std::string_view toml, const std::string& file) {
  constexpr int kMostDots = 2000;
  uint32_t line = 1;
  int dots = 0;
  for (const char letter : toml) {
    if (letter == '\n') ++line;
    if (letter == '\n' || letter == ',') dots = 0;
    if (letter == '.' && ++dots > kMostDots) fail({file, line}, "this key has too many parts");
  }
}

Config convert(const toml::node& node, const SharedText& file, int depth) {
  constexpr int kDeepest = 32;
  Config config;
  config.key_place = config.place = place_of(node.source(), file);
  if (depth > kDeepest) fail(config.place, fmt::format("nested more than {} deep", kDeepest));
  if (const toml::table* table = node.as_table()) {
    // In the order that they were written.
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    entries.reserve(table->size());
    for (const auto& [key, value] : *table) entries.emplace_back(&key, &value);
    std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin.line < b.first->source().begin.line;
    });
    config.items.reserve(entries.size());
    for (const auto& [key, value] : entries) {
      Config& item = config.items.emplace_back(convert(*value, file, depth + 1));
      item.key = key->str();
      item.key_place = place_of(key->source(), file);
    }
  } else if (const toml::array* array = node.as_array()) {
    config.type = Config::Type::kArray;
    for (const toml::node& item : *array) config.items.push_back(convert(item, file, depth + 1));
  } else if (const auto* text = node.as_string()) {
    config.type = Config::Type::kString;
    config.text = text->get();
  } else if (const auto* flag = node.as_boolean()) {
    config.type = Config::Type::kBool;
    config.integer = flag->get() ? 1 : 0;
  } else if (const auto* integer = node.as_integer()) {
    config.type = Config::Type::kInt;
    config.integer = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    config.type = Config::Type::kFloat;
    config.real = real->get();
  } else {
    fail(config.place, "no setting takes a date or a time; put it in quotes to make it text");
  }
  return config;
}

}  // namespace

Config Config::parse(std::string_view toml, const std::string& file) {
  if (toml.starts_with("\xFF\xFE") || toml.starts_with("\xFE\xFF")) {
    fail({file}, "it is saved as UTF-16; save it as UTF-8");
  }
  constexpr size_t kLargest = size_t{1} << 20;
  if (toml.size() > kLargest) fail({file}, "it has more than 1 MiB, which is the limit for TOML");
  refuse_deep_keys(toml, file);
  try {
    return convert(toml::parse(toml), file, 0);
  } catch (const toml::parse_error& error) {
    fail(place_of(error.source(), file), error.description());
  }
}

}  // namespace tenon::kernel
