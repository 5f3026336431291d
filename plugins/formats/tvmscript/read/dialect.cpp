#include "tvmscript/read/dialect.hpp"

#include <algorithm>

#include "tvmscript/kinds.hpp"

namespace tenon::tvmscript {
namespace {

Dialect named(std::string_view text) {
  if (text.starts_with("v0.10")) return Dialect::kV10;
  if (text.starts_with("v0.18")) return Dialect::kV18;
  return text.starts_with("v0.26") ? Dialect::kV26 : Dialect::kUnknown;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// kV18 stands for "before v0.26" here.
Dialect evidence(const Token& before, const Token& token, const Token& after) {
  const std::string_view text = token.text;
  if (token.kind == Token::kString) {
    if (text.starts_with("tirx.")) return Dialect::kV26;
    return text.starts_with("tir.") ? Dialect::kV18 : Dialect::kUnknown;
  }
  if (token.kind != Token::kName) return Dialect::kUnknown;
  if (before.is("import") || before.is(".")) {
    if (text == "tirx") return Dialect::kV26;
    if (text == "tir") return Dialect::kV18;
  }
  if (text == "s_tir" && after.is("=")) return Dialect::kV26;
  if (!before.is(".")) return Dialect::kUnknown;
  if (text.starts_with("sblock") || (text == "let" && !after.is("(")) ||
      is_among(text, {"bind", "alloc_local", "alloc_shared", "device_entry", "break_loop",
                      "continue_loop"})) {
    return Dialect::kV26;
  }
  if ((is_among(text, {"Buffer", "Ptr"}) && after.is("[")) ||
      is_among(text, {"var", "buffer_decl", "preflattened_buffer"})) {
    return Dialect::kV10;
  }
  return is_among(text, {"block", "allocate", "LetStmt"}) ? Dialect::kV18 : Dialect::kUnknown;
}

// TVM prints its imports as comments, which are not among the tokens.
Dialect evidence_in_comments(std::string_view source) {
  const auto has = [&](std::string_view text) { return source.find(text) != std::string::npos; };
  if (has("# from tvm.script import tirx ") || has("# from tvm.tirx")) return Dialect::kV26;
  return has("# from tvm.script import tir ") ? Dialect::kV18 : Dialect::kUnknown;
}

}  // namespace

Dialect choose_dialect(std::string_view source, std::span<const Token> tokens) {
  Dialect dialect = Dialect::kUnknown;
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  if (source.starts_with(kDialectComment)) dialect = named(source.substr(kDialectComment.size()));
  if (dialect == Dialect::kUnknown) dialect = named(option("dialect").text());
  if (dialect != Dialect::kUnknown) return dialect;
  // Code counts for more than a comment, which may be left from another version.
  for (size_t index = 1; index + 1 < tokens.size(); ++index) {
    const Dialect found = evidence(tokens[index - 1], tokens[index], tokens[index + 1]);
    if (found == Dialect::kV26) return found;
    if (found != Dialect::kUnknown && dialect != Dialect::kV10) dialect = found;
  }
  return dialect != Dialect::kUnknown ? dialect : evidence_in_comments(source);
}

}  // namespace tenon::tvmscript
