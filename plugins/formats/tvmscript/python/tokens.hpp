// Python source as tokens.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <tenon/call.hpp>
#include <vector>

namespace tenon::tvmscript {

struct Token {
  enum Kind : uint8_t {
    kName,
    kSymbol,  // an operator, a delimiter or a keyword
    kNumber,
    kString,  // `text` is its value
    kFormatString,
    kNewline,
    kIndent,
    kDedent,
    kEnd
  };
  Kind kind = kEnd;
  TenonLocation where{};
  std::string_view text;

  [[nodiscard]] bool is(std::string_view symbol) const { return kind == kSymbol && text == symbol; }
};

// Tokens point into `source` and into `strings`, which gets the values of those with escapes.
std::vector<Token> tokenize(std::string_view source, TenonNode file,
                            std::deque<std::string>& strings);

}  // namespace tenon::tvmscript
