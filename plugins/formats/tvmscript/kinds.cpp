#include "tvmscript/kinds.hpp"

#include <algorithm>

#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

using Index = std::unordered_map<std::string_view, TenonKind>;

bool is_readable(std::string_view spelling) {
  if (spelling.starts_with(kExternPrefix)) return true;
  for (size_t start = 0; start <= spelling.size();) {
    const std::string_view part = spelling.substr(start, spelling.find('.', start) - start);
    if (!is_identifier(part) || (start == 0 && part == "Module")) return false;
    start += part.size() + 1;
  }
  return !is_reserved_spelling(spelling);
}

TenonKind find_in(const Index& index, std::string_view key) {
  const auto found = index.find(key);
  return found == index.end() ? TenonKind{TENON_KIND_None} : found->second;
}

std::vector<std::string_view> keys_of(const Index& index) {
  std::vector<std::string_view> keys;
  keys.reserve(index.size());
  for (const auto& [key, kind] : index) keys.push_back(key);
  return keys;
}

}  // namespace

Kinds::Kinds(bool prefers_newest) {
  constexpr size_t kUsual = 512;
  by_name_.reserve(kUsual);
  by_spelling_.reserve(kUsual);
  printed_.reserve(kUsual);
  for (TenonKind kind = 1; const TenonKindInfo* info = kind_info(kind); ++kind) {
    by_name_.emplace(from_abi(info->name), kind);
    for (const std::string_view spelling : split(from_abi(info->spellings), ' ')) {
      if (!is_readable(spelling) || !by_spelling_.emplace(spelling, kind).second) continue;
      printed_.emplace(kind, spelling);
      if (prefers_newest && kind >= TENON_CORE_KIND_COUNT) printed_[kind] = spelling;
      const std::string_view root = spelling.substr(0, spelling.find('.'));
      if (std::count(roots_.begin(), roots_.end(), root) == 0) roots_.push_back(root);
    }
  }
}

TenonKind Kinds::spelled(std::string_view spelling) const {
  return find_in(by_spelling_, spelling);
}
TenonKind Kinds::named(std::string_view name) const { return find_in(by_name_, name); }
std::vector<std::string_view> Kinds::spellings() const { return keys_of(by_spelling_); }
std::vector<std::string_view> Kinds::names() const { return keys_of(by_name_); }

std::string_view Kinds::spelling_of(TenonKind kind) const {
  const auto found = printed_.find(kind);
  return found == printed_.end() ? "" : found->second;
}

Service<TenonSyntax> Kinds::hooks(TenonKind kind) {
  if (kind < TENON_CORE_KIND_COUNT) return {};
  if (!hooks_.contains(kind)) {
    const std::string_view name = from_abi(kind_info(kind)->name);
    hooks_[kind] = acquire<TenonSyntax>(TENON_SYNTAX, name, Need::kOptional);
  }
  return hooks_[kind];
}

bool states_type(const TenonKindInfo& info) {
  return from_abi(info.type_rule) == "given" || from_abi(info.type_rule) == "optional";
}

std::string_view type_keyword(const TenonKindInfo& info) {
  const std::string_view category = from_abi(info.category);
  const std::string_view keyword = category == "value" ? "out_sinfo" : "dtype";
  for (const TenonField& field : fields_of(info)) {
    if (from_abi(field.name) == keyword) return "_type";
  }
  return category == "value" || category == "expr" ? keyword : "_type";
}

std::optional<size_t> suite_slot(const TenonKindInfo& info) {
  size_t count = 0;
  for (const TenonField& field : fields_of(info))
    count += has_flag(field, TENON_FIELD_ATTR) ? 0 : 1;
  if (count == 0 || from_abi(info.category) != "stmt") return std::nullopt;
  const TenonField& last = info.fields[count - 1];
  if (from_abi(last.accepts) != "body" ||
      has_flag(last, TENON_FIELD_LIST | TENON_FIELD_REST | TENON_FIELD_OPTIONAL)) {
    return std::nullopt;
  }
  return count - 1;
}

const TenonField* find_attribute(const TenonKindInfo& info, std::string_view name) {
  for (const TenonField& field : fields_of(info)) {
    if (has_flag(field, TENON_FIELD_ATTR) && from_abi(field.name) == name) return &field;
  }
  return nullptr;
}

}  // namespace tenon::tvmscript
