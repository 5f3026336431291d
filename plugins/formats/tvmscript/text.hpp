// Python's names and strings, and the other text formats that reader and printer share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::tvmscript {

std::vector<std::string_view> split(std::string_view text, char separator);

struct CodePoint {
  char32_t value = 0;
  size_t bytes = 0;  // 0 if the text does not start with valid UTF-8
};

CodePoint first_code_point(std::string_view text);
void append_utf8(std::string& text, char32_t code);

bool is_name_character(char32_t code);
bool is_keyword(std::string_view word);
bool is_identifier(std::string_view word);

// An identifier or keyword that resembles any text; the text itself if it is one.
std::string sanitized(std::string_view text);

// A Python literal. Text that is not UTF-8 becomes a bytes literal.
std::string in_quotes(std::string_view text);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

// "; did you mean 'x'?", or nothing if no candidate is close.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace tenon::tvmscript
