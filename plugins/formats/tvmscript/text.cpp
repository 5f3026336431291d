#include "tvmscript/text.hpp"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

namespace tenon::tvmscript {
namespace {

constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::string_view kKeywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }

// Swapping two neighbours counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      const bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      cost[i][j] = std::min({is_swap ? cost[i - 2][j - 2] + 1 : replaced, replaced,
                             cost[i - 1][j] + 1, cost[i][j - 1] + 1});
    }
  }
  return cost.back().back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

CodePoint first_code_point(std::string_view text) {
  const char* next = text.begin();
  try {
    const char32_t code = utf8::next(next, text.end());
    return {code, static_cast<size_t>(next - text.begin())};
  } catch (const utf8::exception&) {
    return {};
  }
}

// Python's escapes may name half of a surrogate pair, which the checked form would refuse.
void append_utf8(std::string& text, char32_t code) {
  utf8::unchecked::append(code, std::back_inserter(text));
}

// Past ASCII this goes by Unicode's blocks: all but those of spaces, punctuation and symbols.
bool is_name_character(char32_t code) {
  if (code < 0x80) {
    return code == '_' || is_digit(code) || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
  }
  return code == 0xB5 || (code >= 0xC0 && code < 0x2000 && code != 0xD7 && code != 0xF7) ||
         (code > 0x3040 && code < 0xD800);
}

bool is_keyword(std::string_view word) {
  // Most names differ in length or first letter, which takes no call to see.
  return std::any_of(std::begin(kKeywords), std::end(kKeywords), [&](std::string_view keyword) {
    return keyword.size() == word.size() && keyword[0] == word[0] && keyword == word;
  });
}

bool is_identifier(std::string_view word) {
  const auto is_plain = [](char c) {
    return c == '_' || is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  if (word.empty() || is_digit(word[0]) || is_keyword(word)) return false;
  return std::all_of(word.begin(), word.end(), is_plain) || sanitized(word) == word;
}

std::string sanitized(std::string_view text) {
  std::string name = text.empty() || is_digit(text[0]) ? "v" : "";
  while (!text.empty()) {
    const CodePoint next = first_code_point(text);
    name += next.bytes != 0 && is_name_character(next.value) ? text.substr(0, next.bytes) : "_";
    text.remove_prefix(std::max<size_t>(next.bytes, 1));
  }
  return name;
}

std::string in_quotes(std::string_view text) {
  const bool is_text = utf8::is_valid(text);
  std::string literal = is_text ? "\"" : "b\"";
  while (!text.empty()) {
    const auto [code, bytes] =
        is_text ? first_code_point(text) : CodePoint{static_cast<unsigned char>(text[0]), 1};
    if (code == '"' || code == '\\' || code == '\n') {
      literal.append("\\").push_back(code == '\n' ? 'n' : text[0]);
    } else if ((code >= ' ' && code < 0x7F) || (is_text && is_name_character(code))) {
      literal += text.substr(0, bytes);
    } else {
      const char letter = code < 0x100 ? 'x' : code < 0x10000 ? 'u' : 'U';
      const int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
      literal += fmt::format("\\{}{:0{}x}", letter, static_cast<uint32_t>(code), digits);
    }
    text.remove_prefix(bytes);
  }
  return literal + '"';
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  size_t written = 0;
  uint32_t bits = 0;
  int held = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<unsigned char>(byte);
    for (held += 8; held >= 6; held -= 6) text[written++] = kBase64[bits >> (held - 6) & 63];
  }
  if (held != 0) text[written] = kBase64[bits << (6 - held) & 63];
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.size() % 4 != 0) return std::nullopt;
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  std::array<uint8_t, 256> values{};
  values.fill(64);
  for (uint8_t value = 0; value < 64; ++value) values[kBase64[value]] = value;
  std::string bytes(text.size() * 3 / 4, '\0');
  size_t written = 0;
  uint32_t bits = 0;
  int held = 0;
  for (const char letter : text) {
    const uint8_t value = values[static_cast<unsigned char>(letter)];
    if (value == 64) return std::nullopt;
    bits = bits << 6 | value;
    held += 6;
    if (held >= 8) bytes[written++] = static_cast<char>(bits >> (held -= 8));
  }
  return bytes;
}

std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates) {
  constexpr size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return {};
  std::pair<size_t, std::string_view> best{std::min<size_t>((word.size() + 1) / 3, 2) + 1, ""};
  for (const std::string_view candidate : candidates) {
    if (candidate.size() > word.size() + 2) continue;
    best = std::min(best, {edit_distance(word, candidate), candidate});
  }
  if (best.second.empty() || best.second == word) return {};
  return fmt::format("; did you mean '{}'?", best.second);
}

}  // namespace tenon::tvmscript
