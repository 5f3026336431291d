// CSV as spreadsheets save it, and cells as they should be written for one.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::csv {

// UTF-8 without a byte-order mark, from that or from UTF-16.
std::string decode(std::string_view file, std::string_view path);

class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // Skips blank rows. Cells are trimmed, unquoted, and lose what `quote` adds. False at the end.
  bool next(std::vector<std::string>& cells);

  [[nodiscard]] char separator() const { return separator_; }

  // Of the last record.
  [[nodiscard]] uint32_t line() const { return line_; }
  [[nodiscard]] bool has_open_quote() const { return has_open_quote_; }

 private:
  std::string read_cell();

  std::string_view rest_;
  char separator_;
  uint32_t line_ = 0;
  uint32_t next_line_ = 1;
  bool has_open_quote_ = false;
};

// The header is the first row, under any separator, for which `count_known` is highest; titles may
// come before it. The reader goes on behind it. There are no headings if every count is 0.
struct Headed {
  std::vector<std::string> headings;
  RecordReader records;
};
Headed find_header(std::string_view text,
                   const std::function<size_t(const std::vector<std::string>&)>& count_known);

// A heading in lower case, with `_` for a space or a hyphen.
std::string folded(std::string_view heading);

// As a spreadsheet labels the sums under its rows.
bool names_a_total(std::string_view cell);

// What is wrong with the last record, under a header of this width. Empty if nothing is.
std::string fault_in(const std::vector<std::string>& cells, const RecordReader& records,
                     size_t width);

// Also takes "0x400", "1024.0" and "1,024", but nothing that may have been rounded or could mean
// two things, such as "1E+06" or "1.024".
std::optional<int64_t> parse_integer(std::string_view cell, char separator);

// Those, and "0.5", "0,5", "1,024.5" and "1e-3". Only commas as separators make "1.024" a fraction.
std::optional<double> parse_real(std::string_view cell, char separator);

// Text that a spreadsheet would run as a formula gets an apostrophe in front.
std::string quote(std::string_view text);

}  // namespace tenon::csv
