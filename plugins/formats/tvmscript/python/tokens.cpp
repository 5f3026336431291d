#include "tvmscript/python/tokens.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

constexpr size_t kMostTokens = 10'000'000;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

class Lexer {
 public:
  Lexer(std::string_view source, TenonNode file, std::deque<std::string>& strings)
      : source_(source), strings_(strings), where_{file, 1, 1} {}

  std::vector<Token> run() {
    if (source_.starts_with("\xFF\xFE") || source_.starts_with("\xFE\xFF")) {
      throw Error(where_, "this file is UTF-16; save it as UTF-8");
    }
    if (source_.starts_with("\xEF\xBB\xBF")) source_.remove_prefix(3);
    while (at_ < source_.size()) line();
    if (!brackets_.empty()) {
      const Token& open = tokens_[brackets_.back()];
      throw Error(open.where, fmt::format("this '{}' is never closed", open.text));
    }
    for (; indents_.size() > 1; indents_.pop_back()) add(Token::kDedent, at_);
    add(Token::kEnd, at_);
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] char peek(size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }

  // Columns count characters. Positions are asked for in order, so each byte is counted once.
  TenonLocation locate(size_t position) {
    for (; counted_ < position; ++counted_) {
      if ((source_[counted_] & 0xC0) != 0x80) ++where_.column;
    }
    return where_;
  }

  void add(Token::Kind kind, size_t start) {
    if (tokens_.size() >= kMostTokens)
      throw Error(
          locate(start),
          fmt::format("a script may have at most {} tokens; T.blob holds a large constant in one",
                      kMostTokens));
    tokens_.push_back({kind, locate(start), source_.substr(start, at_ - start)});
  }

  void skip_line_end() {
    at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
    counted_ = at_;
    where_ = {where_.file, where_.line + 1, 1};
  }

  void skip_comment() {
    while (at_ < source_.size() && !is_line_end(peek())) ++at_;
  }

  // One logical line, which brackets and backslashes may spread over several.
  void line() {
    size_t indent = 0;
    for (; peek() == ' ' || peek() == '\t' || peek() == '\f'; ++at_) {
      indent = peek() == ' ' ? indent + 1 : peek() == '\t' ? indent / 8 * 8 + 8 : 0;
    }
    if (peek() == '#') skip_comment();
    if (at_ == source_.size()) return;
    if (is_line_end(peek())) return skip_line_end();
    set_indent(indent);
    while (at_ < source_.size() && !(is_line_end(peek()) && brackets_.empty())) step();
    add(Token::kNewline, at_);
  }

  void set_indent(size_t indent) {
    if (indents_.empty()) indents_.push_back(indent);
    if (indent > indents_.back()) {
      indents_.push_back(indent);
      add(Token::kIndent, at_);
    }
    for (; indents_.size() > 1 && indent < indents_.back(); indents_.pop_back()) {
      add(Token::kDedent, at_);
    }
    if (indent != indents_.back()) {
      throw Error(locate(at_), "this line's indentation matches no enclosing level");
    }
  }

  void step() {
    const char next = peek();
    if (next == ' ' || next == '\t' || next == '\f' || (next == '\\' && is_line_end(peek(1)))) {
      ++at_;
      if (next == '\\') skip_line_end();
    } else if (is_line_end(next)) {
      skip_line_end();
    } else if (next == '#') {
      skip_comment();
    } else if (is_digit(next) || (next == '.' && is_digit(peek(1)))) {
      number();
    } else if (next == '"' || next == '\'') {
      string(at_);
    } else if (!word()) {
      symbol();
    }
  }

  void number() {
    const size_t start = at_;
    const bool is_hex = (peek(1) | 0x20) == 'x';
    for (char last = '\0';; last = source_[at_++]) {
      const bool is_sign = (peek() == '+' || peek() == '-') && (last | 0x20) == 'e' && !is_hex;
      if (!is_sign && peek() != '.' && !is_name_character(peek() > 0 ? peek() : 0)) break;
    }
    add(Token::kNumber, start);
  }

  bool word() {
    const size_t start = at_;
    for (CodePoint next; (next = first_code_point(source_.substr(at_))).bytes != 0;) {
      if (!is_name_character(next.value)) break;
      at_ += next.bytes;
    }
    const std::string_view text = source_.substr(start, at_ - start);
    if (text.empty()) return false;
    if ((peek() == '"' || peek() == '\'') && text.size() <= 2 &&
        text.find_first_not_of("rbufRBUF") == std::string_view::npos) {
      string(start);
    } else {
      add(is_keyword(text) ? Token::kSymbol : Token::kName, start);
    }
    return true;
  }

  void symbol() {
    constexpr std::string_view kOpening = "([{";
    constexpr std::string_view kClosing = ")]}";
    const size_t start = at_;
    const char first = peek();
    const auto among = [&](std::string_view set) { return set.find(first) != std::string::npos; };
    if (!among("()[]{},.;~:+-*/%&|^<>=!@")) return stray();
    ++at_;
    if (among("*/<>") && peek() == first) ++at_;
    if ((among("+-*/%&|^<>=!") && peek() == '=') || (first == '-' && peek() == '>')) ++at_;
    if (first == '.' && peek() == '.' && peek(1) == '.') at_ += 2;
    if (among(kOpening)) brackets_.push_back(tokens_.size());
    if (among(kClosing)) {
      if (brackets_.empty()) throw Error(locate(start), fmt::format("'{}' closes nothing", first));
      const Token& open = tokens_[brackets_.back()];
      if (open.text[0] != kOpening[kClosing.find(first)]) {
        throw Error(locate(start), fmt::format("'{}' does not match the '{}' on line {}", first,
                                               open.text, open.where.line));
      }
      brackets_.pop_back();
    }
    add(Token::kSymbol, start);
  }

  void stray() {
    const CodePoint next = first_code_point(source_.substr(at_));
    if (next.bytes == 0 || next.value == 0) {
      throw Error(locate(at_), "this is not UTF-8 text; save the file as UTF-8");
    }
    throw Error(locate(at_), "unexpected character " + in_quotes(source_.substr(at_, next.bytes)));
  }

  // `start` is where its prefix begins.
  void string(size_t start) {
    const TenonLocation where = locate(start);
    const std::string_view prefix = source_.substr(start, at_ - start);
    const auto has = [&](const char* letters) {
      return prefix.find_first_of(letters) != std::string_view::npos;
    };
    const std::string_view quote =
        source_.substr(at_, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    at_ += quote.size();
    std::string value;
    size_t plain = at_;  // where the text that is not yet in `value` starts
    const size_t first = at_;
    while (peek() != quote[0] || source_.substr(at_, quote.size()) != quote) {
      if (at_ >= source_.size() || (is_line_end(peek()) && quote.size() == 1)) {
        throw Error(where, "this string is never closed");
      }
      if (peek() != '\\' && !is_line_end(peek())) {
        ++at_;
        continue;
      }
      value += source_.substr(plain, at_ - plain);
      escape(value, has("rR"), has("bB"));
      plain = at_;
    }
    std::string_view text = source_.substr(plain, at_ - plain);
    if (plain != first) text = strings_.emplace_back(std::move(value.append(text)));
    at_ += quote.size();
    tokens_.push_back({has("fF") ? Token::kFormatString : Token::kString, where, text});
  }

  // Reads a line end or a backslash sequence within a string.
  void escape(std::string& value, bool is_raw, bool is_bytes) {
    const bool escaped = peek() == '\\';
    if (escaped) ++at_;
    if (escaped && is_raw) value += '\\';
    if (is_line_end(peek())) {
      if (!escaped || is_raw) value += '\n';
      return skip_line_end();
    }
    if (at_ == source_.size()) return;
    const char letter = source_[at_++];
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (is_raw) return value.push_back(letter);
    if (const size_t index = kLetters.find(letter); index != std::string_view::npos) {
      return value.push_back(kMeanings[index]);
    }
    const bool is_octal = letter >= '0' && letter <= '7';
    if (!is_octal && letter != 'x' && (is_bytes || (letter | 0x20) != 'u')) {
      return value.append("\\").push_back(letter);
    }
    if (is_octal) --at_;
    const size_t width = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = source_.substr(at_, width);
    uint32_t code = 0;
    const auto used = static_cast<size_t>(
        std::from_chars(digits.begin(), digits.end(), code, is_octal ? 8 : 16).ptr -
        digits.begin());
    if ((!is_octal && used != width) || code > 0x10FFFF) {
      throw Error(locate(at_), fmt::format("this \\{} escape is malformed", letter));
    }
    at_ += used;
    if (is_bytes) return value.push_back(static_cast<char>(code));
    append_utf8(value, code);
  }

  std::string_view source_;
  std::deque<std::string>& strings_;
  TenonLocation where_;
  size_t at_ = 0;
  size_t counted_ = 0;
  std::vector<Token> tokens_;
  std::vector<size_t> indents_;
  std::vector<size_t> brackets_;  // the open ones, as positions in `tokens_`
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, TenonNode file,
                            std::deque<std::string>& strings) {
  return Lexer(source, file, strings).run();
}

}  // namespace tenon::tvmscript
