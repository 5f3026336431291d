#include "pool_planner/csv/buffers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tenon/analysis/pools.hpp>

#include <tenon/draft/buffer_table.hpp>
#include "plumbing/csv.hpp"

namespace tenon::pool_planner {
namespace {

enum Column : size_t {
  kId,
  kLower,
  kUpper,
  kSize,
  kAlignment,
  kHint,
  kGaps,
  kOffset,
  kColumnCount
};
constexpr size_t kRequired = kSize + 1;
constexpr size_t kAbsent = SIZE_MAX;

constexpr std::array<std::array<std::string_view, 3>, kColumnCount> kSpellings{
    {{"id", "buffer", "buffer_id"},
     {"lower", "begin", "start"},
     {"upper", "end"},
     {"size"},
     {"alignment"},
     {"hint"},
     {"gaps"},
     {"offset"}}};

struct Header {
  std::array<size_t, kColumnCount> positions;
  size_t width = 0;
  size_t required_found = 0;
  bool includes_end = false;  // "end" is the last moment, and "upper" the one after it
  std::string repeated;
  std::string ignored;

  explicit Header(const std::vector<std::string>& cells) : width(cells.size()) {
    positions.fill(kAbsent);
    for (size_t position = 0; position < cells.size(); ++position) {
      const std::string name = csv::folded(cells[position]);
      for (size_t column = 0; column < kColumnCount && !name.empty(); ++column) {
        if (std::count(kSpellings[column].begin(), kSpellings[column].end(), name) == 0) continue;
        if (positions[column] != kAbsent) repeated = kSpellings[column][0];
        if (positions[column] == kAbsent && column < kRequired) ++required_found;
        positions[column] = position;
        includes_end = includes_end || name == "end";
      }
      if (name.empty() || std::count(positions.begin(), positions.end(), position) != 0) continue;
      ignored += fmt::format("{}'{}'", ignored.empty() ? "" : ", ", cells[position]);
    }
  }
};

class Reader {
 public:
  Reader(std::string_view path, std::string_view text)
      : file_(str(path).handle()), records_(text, ',') {
    const csv::Headed found =
        csv::find_header(text, [](const auto& cells) { return Header(cells).required_found; });
    header_ = Header(found.headings);
    records_ = found.records;
    separator_ = records_.separator();
    for (size_t column = 0; column < kRequired; ++column) {
      if (has(column)) continue;
      fail(fmt::format("the column '{}' is missing; the header needs id, lower, upper and size",
                       kSpellings[column][0]));
    }
    if (!header_.repeated.empty())
      fail(fmt::format("there are two columns for '{}'", header_.repeated));
    if (!header_.ignored.empty())
      warn({file_, records_.line(), 0},
           "these columns are unknown, and ignored: " + header_.ignored);
  }

  Node read() {
    // The plan repeats the rows in this form, each followed by its offset.
    for (size_t column = 0; column < kOffset; ++column) {
      if (has(column)) rows_.append(kSpellings[column][0]).append(",");
    }
    rows_.push_back('\0');
    while (records_.next(cells_)) read_row();
    return packing::module_of(table_, "csv", rows_);
  }

 private:
  [[noreturn]] void fail(const std::string& message) const {
    throw Error({file_, records_.line(), 0}, message);
  }
  [[nodiscard]] bool has(size_t column) const { return header_.positions[column] != kAbsent; }

  [[nodiscard]] std::string_view cell(size_t column) const {
    return header_.positions[column] < cells_.size()
               ? std::string_view(cells_[header_.positions[column]])
               : "";
  }

  [[nodiscard]] int64_t number(Column column, std::optional<int64_t> if_empty = {}) const {
    const auto value =
        cell(column).empty() ? if_empty : csv::parse_integer(cell(column), separator_);
    if (!value)
      fail(fmt::format("'{}' must be a whole number written out in full, not '{}'",
                       kSpellings[column][0], cell(column).substr(0, 40)));
    return *value;
  }

  [[nodiscard]] int64_t exclusive(int64_t end) const {
    if (header_.includes_end && end == INT64_MAX) fail("this end is too large");
    return end + (header_.includes_end ? 1 : 0);
  }

  // As a spreadsheet adds it under the rows: so named, and with the sum of their sizes.
  [[nodiscard]] bool is_total() const {
    if (table_.items.size() < 2 || !csv::names_a_total(cell(kId))) return false;
    csv::RecordReader ahead = records_;
    if (std::vector<std::string> next; ahead.next(next)) return false;
    uint64_t sum = 0;
    for (const packing::PackItem& item : table_.items) sum += item.bytes;
    return csv::parse_integer(cell(kSize), separator_) == static_cast<int64_t>(sum);
  }

  void read_row() {
    if (is_total())
      return warn({file_, records_.line(), 0}, "this row is taken for a total, and left out");
    if (const std::string fault = csv::fault_in(cells_, records_, header_.width); !fault.empty())
      fail(fault);
    const packing::Lifetime whole{number(kLower), exclusive(number(kUpper))};
    packing::PackItem item{number(kSize), number(kAlignment, 1), {}};
    if (whole.start > whole.stop) fail("this buffer ends before it begins");
    if (item.bytes < 0) fail("a size cannot be negative");
    if (item.alignment < 1) fail("an alignment must be at least 1");
    if (const int64_t pin = number(kOffset, -1); pin != -1) item.pin = pin;
    if (item.pin && (*item.pin < 0 || *item.pin % item.alignment != 0)) {
      fail(fmt::format("the offset {} is negative, or not a multiple of the alignment {}",
                       *item.pin, item.alignment));
    }
    if (item.pin && *item.pin > INT64_MAX - item.bytes) fail("this buffer ends past 63 bits");
    rows_ +=
        fmt::format("{},{},{},{},", csv::quote(cell(kId)), whole.start, whole.stop, item.bytes);
    if (has(kAlignment)) rows_ += fmt::format("{},", item.alignment);
    if (has(kHint)) rows_ += fmt::format("{},", number(kHint, -1));
    cut_gaps(whole, item);
    rows_.push_back('\0');
    table_.names.emplace_back(cell(kId));
    table_.items.push_back(std::move(item));
    table_.lines.push_back(records_.line());
  }

  // "a-b": it takes no space during [a, b). "a-b@x:y": it takes only its bytes [x, y).
  [[nodiscard]] packing::Lifetime parse_gap(std::string_view text, int64_t bytes) const {
    const auto pair = [&](std::string_view part, char mark) {
      const size_t at = part.find(mark, 1);
      const auto first = csv::parse_integer(part.substr(0, at), 0);
      const auto second =
          at != std::string_view::npos ? csv::parse_integer(part.substr(at + 1), 0) : std::nullopt;
      if (!first || !second)
        fail(fmt::format("the gap '{}' must be written a-b or a-b@x:y", text.substr(0, 40)));
      return std::pair(*first, *second);
    };
    const size_t at = text.find('@');
    const auto [start, stop] = pair(text.substr(0, at), '-');
    const auto [low, high] = at != std::string_view::npos ? pair(text.substr(at + 1), ':')
                                                          : std::pair<int64_t, int64_t>();
    if (low < 0 || low > high || high > bytes)
      fail(fmt::format("the gap '{}' keeps bytes that the buffer does not have", text));
    return {start, exclusive(stop), low, bytes - high};
  }

  void cut_gaps(packing::Lifetime rest, packing::PackItem& item) {
    std::vector<packing::Lifetime> gaps;
    for (std::string_view text = cell(kGaps); !text.empty();) {
      const size_t end = std::min(text.find(' '), text.size());
      if (end != 0) gaps.push_back(parse_gap(text.substr(0, end), item.bytes));
      text.remove_prefix(std::min(end + 1, text.size()));
    }
    std::sort(gaps.begin(), gaps.end(), [](auto& a, auto& b) {
      return std::pair(a.start, a.stop) < std::pair(b.start, b.stop);
    });
    for (const packing::Lifetime& gap : gaps) {
      if (gap.start < rest.start || gap.start > gap.stop || gap.stop > rest.stop) {
        fail("gaps must lie within the lifetime, and not overlap one another");
      }
      item.lifetimes.insert(item.lifetimes.end(), {{rest.start, gap.start}, gap});
      rest.start = gap.stop;
      rows_ += fmt::format("{}{}-{}", &gap == gaps.data() ? "" : " ", gap.start, gap.stop);
      if (gap.free_above != item.bytes)
        rows_ += fmt::format("@{}:{}", gap.free_below, item.bytes - gap.free_above);
    }
    item.lifetimes.push_back(rest);
    if (has(kGaps)) rows_.push_back(',');
  }

  TenonNode file_;
  csv::RecordReader records_;
  char separator_ = ',';
  Header header_{{}};
  std::vector<std::string> cells_;
  packing::BufferTable table_;
  std::string rows_;
};

}  // namespace

Node read_buffers(std::string_view path, std::string_view contents) {
  const std::string text = csv::decode(contents, path);
  return Reader(path, text).read();
}

Node write_plan(Node module) {
  // A table from another format has a target whose generator writes that format.
  if (packing::table_info(module) && target_of(module, {}).codegen().text() != "csv") {
    return map({{"files", map()}, {"pools", analysis::describe_pools(module)}});
  }
  auto [rows, offsets] = packing::planned_table(module);
  std::string plan;
  const auto add_row = [&plan, &rows = rows](std::string_view last_cell) {
    const size_t end = std::min(rows.find('\0'), rows.size());
    plan.append(rows.substr(0, end)).append(last_cell).push_back('\n');
    rows.remove_prefix(std::min(end + 1, rows.size()));
  };
  add_row("offset");
  for (const int64_t offset : offsets) add_row(std::to_string(offset));
  return map(
      {{"files", map({{"plan.csv", str(plan)}})}, {"pools", analysis::describe_pools(module)}});
}

}  // namespace tenon::pool_planner
