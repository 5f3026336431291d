// The rules that other readers of .ini files lack: keys have no case, `:` may stand for `=`, an
// indented line continues a value, [DEFAULT] belongs to every section, and quotes and comments
// after a value are part of it. `%(key)s` is not expanded, so it is refused where it matters.
#include "ethosu_reorder/costs/vela_ini.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <tenon/node.hpp>

#include "ethosu_reorder/costs/costs.hpp"
#include "plumbing/csv.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr std::string_view kSpaces = " \t\f\v";
constexpr std::string_view kSystemPrefix = "System_Config.";

struct Entry {
  std::string value;
  TenonLocation where;
};

using Section = std::map<std::string, Entry>;  // by key, in lower case
using Sections = std::map<std::string, Section>;

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string in_lower_case(std::string_view text) {
  std::string lower;
  for (const unsigned char letter : text) lower += static_cast<char>(std::tolower(letter));
  return lower;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

Entry& add_entry(Section& section, std::string_view line, TenonLocation where) {
  const size_t mark = line.find_first_of("=:");
  if (mark == 0 || mark == std::string_view::npos)
    throw Error(where, "this line is neither a [section] nor a key = value");
  const std::string_view key = stripped(line.substr(0, mark));
  const auto [entry, is_new] = section.try_emplace(
      in_lower_case(key), Entry{std::string(stripped(line.substr(mark + 1))), where});
  if (!is_new) throw Error(where, fmt::format("this section already has the key '{}'", key));
  return entry->second;
}

Sections parse(std::string_view text, TenonLocation where) {
  Sections sections{{"DEFAULT", {}}};
  Section* section = nullptr;
  Entry* entry = nullptr;
  size_t entry_indent = 0;
  for (where.line = 1; !text.empty(); ++where.line) {
    const std::string_view whole = take_line(text);
    const std::string_view line = stripped(whole);
    if (line.empty() || line[0] == ';' || line[0] == '#') continue;
    const size_t indent = whole.find_first_not_of(kSpaces);
    const size_t close = line.rfind(']');
    if (entry != nullptr && indent > entry_indent) {
      entry->value += fmt::format("{}{}", entry->value.empty() ? "" : " ", line);
      // Vela would lose it too, but whoever wrote it meant a setting.
      if (line[0] == '[' || line.find_first_of("=:") != std::string_view::npos)
        throw Error(where, "this line is indented, so to Vela it continues the value above it");
    } else if (line[0] == '[' && close != std::string_view::npos && close > 1) {
      const std::string name(line.substr(1, close - 1));
      if (name != "DEFAULT" && sections.contains(name))
        throw Error(where, fmt::format("there is already a section [{}]", name));
      section = &sections[name];
      entry = nullptr;
    } else if (section == nullptr) {
      throw Error(where, "a [section] must come before this line");
    } else {
      entry = &add_entry(*section, line, where);
      entry_indent = indent;
    }
  }
  return sections;
}

// A section's own keys win over those of [DEFAULT], and both over those that it inherits.
Section settings_of(const Sections& sections, std::string name) {
  Section settings;
  for (size_t depth = 0; depth < sections.size(); ++depth) {
    if (!sections.contains(name)) throw Error(fmt::format("there is no section [{}]", name));
    Section own = sections.at(name);
    own.insert(sections.at("DEFAULT").begin(), sections.at("DEFAULT").end());
    settings.insert(own.begin(), own.end());
    if (!own.contains("inherit")) return settings;
    name = own.at("inherit").value;
  }
  throw Error(fmt::format("the section [{}] inherits from itself", name));
}

std::string only_system(const Sections& sections) {
  const auto is_system = [](const auto& entry) { return entry.first.starts_with(kSystemPrefix); };
  if (std::ranges::count_if(sections, is_system) != 1)
    throw Error("this file has no system, or several: choose one with the option `system`");
  return std::ranges::find_if(sections, is_system)->first;
}

class SystemReader {
 public:
  SystemReader(const Sections& sections, std::string name)
      : name_(std::move(name)), settings_(settings_of(sections, name_)) {}

  [[nodiscard]] System read() const {
    std::string sram = memory_on("axi0_port");
    std::string slow = memory_on("axi1_port");
    if (slow == "Sram") std::swap(sram, slow);
    return {scale_of(sram), scale_of(slow), number(slow + "_read_latency", "0", 0)};
  }

 private:
  // A misspelt key is lost on Vela too, but not in silence here.
  [[nodiscard]] Entry entry(const std::string& key, const std::string& fallback) const {
    const auto found = settings_.find(in_lower_case(key));
    if (found != settings_.end()) return found->second;
    warn({}, fmt::format("[{}] has no key {}, so it is {}, as in Vela", name_, key, fallback));
    return {fallback, {}};
  }

  [[nodiscard]] std::string memory_on(const std::string& port) const {
    const auto [value, where] = entry(port, "Sram");
    if (value == "Sram" || value == "Dram" || value == "OnChipFlash" || value == "OffChipFlash")
      return value;
    throw Error(where, fmt::format("{} must be Sram, Dram, OnChipFlash or OffChipFlash, with no "
                                   "quotes or comment, and not '{}'",
                                   port, value));
  }

  [[nodiscard]] double number(const std::string& key, const std::string& fallback,
                              double least) const {
    constexpr double kMost = 1e6;
    const auto [value, where] = entry(key, fallback);
    const std::string_view digits = std::string_view(value).substr(value.starts_with('+') ? 1 : 0);
    double parsed = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), parsed);
    if (error == std::errc() && end == digits.end() && parsed >= least && parsed <= kMost)
      return parsed;
    throw Error(where, fmt::format("{} must be a number from {} to {}, with no quotes or comment, "
                                   "and not '{}'",
                                   key, least, kMost, value));
  }

  [[nodiscard]] double scale_of(const std::string& memory) const {
    const std::string ports = memory + "_ports_used";
    const double count = settings_.contains(in_lower_case(ports)) ? number(ports, "1", 0) : 1;
    return std::max(1.0, count) * number(memory + "_clock_scale", "1", 0.001);
  }

  std::string name_;
  Section settings_;
};

}  // namespace

System system_in(const std::string& path, const std::string& name) {
  const TenonLocation file{str(path).handle(), 0, 0};
  const At at(file);
  const Sections sections = parse(csv::decode(read_named_file(path), path), file);
  return SystemReader(sections,
                      name.empty() ? only_system(sections) : std::string(kSystemPrefix) + name)
      .read();
}

}  // namespace tenon::ethosu_reorder
