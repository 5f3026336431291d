// Reads signatures such as "to: ptr!w, count: index; value: int = 0".
#include "ir/kinds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tenon/call.hpp>
#include <tenon/dtype.hpp>

#include "config.hpp"
#include "ir/store.hpp"

namespace tenon::kernel {
namespace {

constexpr std::array<std::string_view, static_cast<size_t>(Class::kNamed)> kClassNames{
    "any",  "expr", "number", "integer", "real", "mask", "bits", "index",
    "cond", "ptr",  "same",   "value",   "body", "flag", "size", "info"};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n\t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \n\t") + 1);
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text = trimmed(text.substr(0, text.size() - suffix.size()));
  return true;
}

// Splits at separators outside brackets and quotes.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  int depth = 0;
  bool quoted = false;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\'') quoted = !quoted;
    if (quoted) continue;
    depth += static_cast<int>(text[at] == '[') - static_cast<int>(text[at] == ']');
    if (text[at] != separator || depth != 0) continue;
    parts.push_back(trimmed(text.substr(start, at - start)));
    start = at + 1;
  }
  parts.push_back(trimmed(text.substr(start)));
  return parts;
}

TenonNode make_default(const Config& value, const Field& field, NodeStore& store) {
  if (value.type == Config::Type::kArray) {
    std::vector<TenonNode> items;
    items.reserve(value.items.size());
    for (const Config& item : value.items) items.push_back(make_default(item, field, store));
    return store.list(items);
  }
  if (field.of == Class::kFlag) return store.integer(value.as_bool() ? 1 : 0, kBool);
  if (field.accepts == "float" || value.type == Config::Type::kFloat) {
    return store.real(value.as_float(), kFloat32);
  }
  if (value.type == Config::Type::kInt) return store.integer(value.integer);
  return store.str(value.as_string());
}

Field parse_field(std::string_view text, uint32_t flags, const KindRow& row, NodeStore& store) {
  const std::vector<std::string_view> sides = split(text, '=');
  const std::vector<std::string_view> parts = split(sides[0], ':');
  std::string_view rest = parts.back();
  if (take_suffix(rest, "!def")) {
    flags |= TENON_FIELD_DEF;
  } else if (take_suffix(rest, "!match")) {
    flags |= TENON_FIELD_MATCH;
  } else if (take_suffix(rest, "!r")) {
    flags |= TENON_FIELD_READ;
  } else if (take_suffix(rest, "!w")) {
    flags |= TENON_FIELD_WRITE;
  } else if (!take_suffix(rest, "!n")) {
    flags |= TENON_FIELD_READ | TENON_FIELD_WRITE;
  }
  if (take_suffix(rest, "?")) flags |= TENON_FIELD_OPTIONAL;
  if (take_suffix(rest, "*")) flags |= TENON_FIELD_REST;
  if (rest.starts_with('[') && take_suffix(rest, "]")) {
    flags |= TENON_FIELD_LIST;
    rest = trimmed(rest.substr(1));
  }
  const size_t most_sides = (flags & TENON_FIELD_ATTR) != 0 ? 2 : 1;
  if (parts.size() != 2 || parts[0].empty() || sides.size() > most_sides || rest.empty() ||
      rest.find_first_of("!?*[] ") != std::string_view::npos) {
    fail(row.place, fmt::format("kind '{}' has a malformed field: '{}'", row.name, text));
  }
  const auto* const named = std::find(kClassNames.begin(), kClassNames.end(), rest);
  Field field{std::string(parts[0]), std::string(rest),
              static_cast<Class>(named - kClassNames.begin()), flags, store.str(parts[0])};
  if (sides.size() == 2) {
    const Config value = Config::parse(fmt::format("default = {}", sides[1]), row.place.file.str());
    field.fallback = make_default(value.items[0], field, store);
  }
  return field;
}

void describe_for_abi(Kind& kind) {
  for (const auto* fields : {&kind.operands, &kind.attrs}) {
    for (const Field& field : *fields) {
      kind.abi_fields.push_back(
          {to_abi(field.name), to_abi(field.accepts), field.flags, field.fallback});
    }
  }
  kind.abi = {sizeof(TenonKindInfo),  to_abi(kind.name),      to_abi(kind.category),
              to_abi(kind.type_rule), to_abi(kind.spellings), to_abi(kind.help),
              kind.abi_fields.data(), kind.abi_fields.size()};
}

}  // namespace

void Kinds::add_core(NodeStore& store) {
#define TENON_OPERAND(field, accepts) #field ": " accepts ","
#define TENON_OPERANDS(field, accepts) #field ": " accepts ","
#define TENON_ATTR(field, accepts) ";" #field ": " accepts
#define TENON_KIND(View, name, category, rule, spellings, help, fields) \
  {name, category, rule, spellings, help, "" fields},  // NOLINT(bugprone-macro-parentheses)
  static constexpr const char* kRows[][6] = {
#include <tenon/kinds.def>
#undef TENON_OPERAND
#undef TENON_OPERANDS
#undef TENON_ATTR
#undef TENON_KIND
  };
  for (const auto& row : kRows)
    add({row[0], row[1], row[2], row[3], row[4], row[5], "", {}}, store);
  table_->kinds[TENON_KIND_Target]->info_key = "targets";
}

void Kinds::add(const KindRow& row, NodeStore& store) {
  Kind& kind = *table_->kinds.emplace_back(std::make_unique<Kind>());
  static_cast<KindRow&>(kind) = row;
  uint32_t flags = 0;
  for (const std::string_view section : split(kind.signature, ';')) {
    for (const std::string_view text : split(section, ',')) {
      if (text.empty()) continue;
      (flags == 0 ? kind.operands : kind.attrs).push_back(parse_field(text, flags, row, store));
    }
    flags = TENON_FIELD_ATTR;
  }
  for (const Field& field : kind.operands) {
    kind.has_body = kind.has_body || field.of == Class::kBody;
    if (field.has(TENON_FIELD_REST) && &field != &kind.operands.back()) {
      fail(row.place, fmt::format("in kind '{}', only the last operand may have *", row.name));
    }
  }
  describe_for_abi(kind);
  if (!table_->by_name.emplace(kind.name, size() - 1).second) {
    const std::string other = (*this)[find(kind.name)].place.file.str();
    fail(row.place, fmt::format("the kind '{}' is already defined by {}", row.name,
                                other.empty() ? "the kernel" : other));
  }
}

TenonKind Kinds::find(std::string_view name) const {
  const auto found = table_->by_name.find(name);
  return found != table_->by_name.end() ? found->second : 0;
}

}  // namespace tenon::kernel
