#include "tvmscript/read/arguments.hpp"

#include "tvmscript/python/syntax.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {

std::string_view Want::name(size_t index) const {
  const Expr* named = target;
  if (named != nullptr && named->kind == Expr::kSequence) {
    named = index < named->items.size() ? named->items[index] : nullptr;
  }
  return named != nullptr && named->kind == Expr::kName ? named->text : "v";
}

Value Arguments::required(std::string_view name) {
  if (remaining() != 0) return positional[next_++];
  Value value = keyword(name);
  if (value) return value;
  for (const Keyword& given : keywords) {
    if (given.is_taken || suggestion(given.name, {name}).empty()) continue;
    throw Error(given.where, fmt::format("{} has no argument '{}'{}", callee, given.name,
                                         suggestion(given.name, {name})));
  }
  throw Error(fmt::format("{} needs the argument '{}'", callee, name));
}

Value Arguments::optional(std::string_view name) {
  return remaining() != 0 ? positional[next_++] : keyword(name);
}

Value Arguments::keyword(std::string_view name) {
  if (keywords.empty()) return {};
  asked_.push_back(name);
  for (Keyword& given : keywords) {
    if (given.name != name || given.is_quoted || given.is_taken) continue;
    given.is_taken = true;
    return given.value;
  }
  return {};
}

Values Arguments::rest() {
  const auto first = static_cast<ptrdiff_t>(std::exchange(next_, positional.size()));
  return {positional.begin() + first, positional.end()};
}

void Arguments::finish() {
  if (remaining() != 0) {
    throw Error(upcoming().where, fmt::format("{} takes {} positional arguments, but {} are given",
                                              callee, next_, positional.size()));
  }
  keyword("dtype");  // TVM allows it on any call, and v0.10 demands it
  for (const Keyword& given : keywords) {
    if (given.is_taken) continue;
    throw Error(given.where, fmt::format("{} has no argument '{}', or it is given twice{}", callee,
                                         given.name, suggestion(given.name, asked_)));
  }
}

}  // namespace tenon::tvmscript
