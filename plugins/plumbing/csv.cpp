#include "plumbing/csv.hpp"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <tenon/build.hpp>

namespace tenon::csv {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space :
         {std::string_view(" "), std::string_view("\t"), kNoBreakSpace}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::optional<int64_t> parse_plain(std::string_view text, int base = 10) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

bool looks_like_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  return !text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos &&
         !parse_plain(text);
}

// Takes out a mark that stands before every three digits.
std::optional<int64_t> parse_grouped(std::string_view text, std::string_view mark) {
  std::string digits;
  for (; text.size() > 3 + mark.size() && text.substr(0, text.size() - 3).ends_with(mark);
       text.remove_suffix(3 + mark.size())) {
    digits.insert(0, text.substr(text.size() - 3));
  }
  if (digits.empty() || text.size() > 4 || text.starts_with('0')) return std::nullopt;
  return parse_plain(std::string(text) + digits);
}

}  // namespace

std::string decode(std::string_view file, std::string_view path) {
  if (file.starts_with("\xEF\xBB\xBF")) return std::string(file.substr(3));
  const bool is_big_endian = file.starts_with("\xFE\xFF");
  if (!is_big_endian && !file.starts_with("\xFF\xFE")) return std::string(file);
  std::u16string units;
  for (size_t at = 2; at + 1 < file.size(); at += 2) {
    const auto high = static_cast<uint8_t>(file[is_big_endian ? at : at + 1]);
    const auto low = static_cast<uint8_t>(file[is_big_endian ? at + 1 : at]);
    units += static_cast<char16_t>(high << 8 | low);
  }
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    throw Error({str(path).handle(), 0, 0}, "it starts as UTF-16 text, but is damaged");
  }
}

std::string RecordReader::read_cell() {
  std::string cell;
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  // A doubled quote closes the text and opens it again.
  for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
    const size_t close = std::min(rest_.find('"', 1), rest_.size());
    has_open_quote_ = close == rest_.size();
    cell.append(is_first ? "" : "\"").append(rest_.substr(1, close - 1));
    rest_.remove_prefix(std::min(close + 1, rest_.size()));
  }
  next_line_ += std::count(cell.begin(), cell.end(), '\n');
  const auto* const end = std::find_if(rest_.begin(), rest_.end(), [&](char letter) {
    return letter == separator_ || letter == '\n' || letter == '\r';
  });
  cell.append(rest_.begin(), end);
  rest_.remove_prefix(end - rest_.begin());
  std::string_view text = trimmed(cell);
  if (text.starts_with('\'') && looks_like_formula(text)) text.remove_prefix(1);
  return text.size() == cell.size() ? cell : std::string(text);
}

bool RecordReader::next(std::vector<std::string>& cells) {
  while (!rest_.empty()) {
    line_ = next_line_;
    cells = {read_cell()};
    while (rest_.starts_with(separator_)) {
      rest_.remove_prefix(1);
      cells.push_back(read_cell());
    }
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest_.size()));
    ++next_line_;
    // The second is how DOS marks the end of a file.
    if (std::any_of(cells.begin(), cells.end(),
                    [](auto& cell) { return !cell.empty() && cell != "\x1A"; }))
      return true;
  }
  return false;
}

Headed find_header(std::string_view text,
                   const std::function<size_t(const std::vector<std::string>&)>& count_known) {
  constexpr int kMostTitleRows = 50;
  Headed best{{}, {text, ','}};
  size_t most = 0;
  for (const char separator : {',', ';', '\t', '|'}) {
    Headed trial{{}, {text, separator}};
    for (int row = 0; row < kMostTitleRows && trial.records.next(trial.headings); ++row) {
      const size_t count = count_known(trial.headings);
      if (count <= most) continue;
      most = count;
      best = trial;
    }
  }
  return best;
}

std::string folded(std::string_view heading) {
  std::string name;
  for (const unsigned char letter : heading)
    name += letter == ' ' || letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
  return name;
}

bool names_a_total(std::string_view cell) {
  const std::string name = folded(cell);
  return name.starts_with("total") || name == "sum" || name == "grand_total";
}

std::string fault_in(const std::vector<std::string>& cells, const RecordReader& records,
                     size_t width) {
  if (records.has_open_quote()) return "a quote is opened here and never closed";
  if (std::any_of(cells.begin(), cells.end(),
                  [](auto& text) { return text.find('\0') != std::string::npos; })) {
    return "this row holds a zero byte";
  }
  size_t count = cells.size();
  while (count > width && cells[count - 1].empty()) --count;
  if (count <= width) return {};
  return fmt::format("this row has {} cells, but the header has {}", count, width);
}

std::optional<int64_t> parse_integer(std::string_view cell, char separator) {
  if (const auto plain = parse_plain(cell)) return plain;
  if (cell.starts_with("0x")) return parse_plain(cell.substr(2), 16);
  // Where commas do not separate cells, one of them may be a decimal mark.
  const size_t mark = cell.find_last_of(".,");
  const std::string_view fraction = mark == std::string_view::npos ? "" : cell.substr(mark + 1);
  if (!fraction.empty() && fraction.size() != 3 &&
      fraction.find_first_not_of('0') == std::string_view::npos) {
    return parse_integer(cell.substr(0, mark), cell[mark] == '.' ? ',' : '.');
  }
  for (const std::string_view group : {",", ".", " ", "'", "_", "\xC2\xA0", "\xE2\x80\xAF"}) {
    const bool could_be_decimal =
        (group == "," || group == ".") && group[0] != separator && cell.find(group) == mark;
    if (const auto value = parse_grouped(cell, group); value && !could_be_decimal) return value;
  }
  return std::nullopt;
}

std::optional<double> parse_real(std::string_view cell, char separator) {
  if (const auto whole = parse_integer(cell, separator)) return static_cast<double>(*whole);
  std::string plain(cell);
  if (const size_t mark = cell.find_last_of(".,"); mark != std::string_view::npos) {
    if (separator != ',' && parse_grouped(cell, cell.substr(mark, 1))) return std::nullopt;
    const std::string_view before = cell.substr(0, mark);
    const auto whole = parse_integer(before, cell[mark] == '.' ? ',' : '.');
    const bool is_grouped = whole && *whole >= 1000;
    plain = fmt::format("{}.{}", is_grouped ? std::to_string(*whole) : std::string(before),
                        cell.substr(mark + 1));
  }
  double value = 0;
  const char* const last = plain.data() + plain.size();
  const auto [end, error] = std::from_chars(plain.data(), last, value);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

std::string quote(std::string_view text) {
  const std::string_view guard = looks_like_formula(text) ? "'" : "";
  if (text.find_first_of(",;\t\"\r\n") == std::string_view::npos)
    return std::string(guard).append(text);
  std::string cell = "\"" + std::string(guard);
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace tenon::csv
