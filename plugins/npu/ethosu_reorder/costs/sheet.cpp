#include "ethosu_reorder/costs/sheet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ethosu_reorder/costs/costs.hpp"
#include "plumbing/csv.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr auto kOperationColumns =
    std::to_array<std::string_view>({"cycles", "slow_port_cycles", "kind"});
constexpr auto kLayerColumns = std::to_array<std::string_view>(
    {"NNG Operator", "NPU", "SRAM AC", "DRAM AC", "OnFlash AC", "OffFlash AC"});

size_t count_of(std::string_view column, const std::vector<std::string>& headings) {
  return std::ranges::count(headings, csv::folded(column), csv::folded);
}

size_t count_known(const std::vector<std::string>& headings) {
  const auto is_there = [&](std::string_view column) { return count_of(column, headings) != 0; };
  return std::ranges::count_if(kOperationColumns, is_there) +
         std::ranges::count_if(kLayerColumns, is_there);
}

}  // namespace

Sheet::Sheet(const std::string& path) {
  const TenonNode file = str(path).handle();
  const std::string contents = csv::decode(read_named_file(path), path);
  auto [headings, records] = csv::find_header(contents, count_known);
  headings_ = headings;
  separator_ = records.separator();
  check_headings({file, records.line(), 0});
  for (std::vector<std::string> cells; records.next(cells);) {
    const Row& row = rows.emplace_back(cells, TenonLocation{file, records.line(), 0});
    if (const std::string fault = csv::fault_in(cells, records, headings_.size()); !fault.empty())
      throw Error(row.where, fault);
  }
  drop_total();
}

bool Sheet::has(std::string_view column) const { return index_of(column) < headings_.size(); }

std::string Sheet::text(const Row& row, std::string_view column) const {
  return has(column) && index_of(column) < row.cells.size() ? row.cells[index_of(column)] : "";
}

double Sheet::cycles(const Row& row, std::string_view column) const {
  const std::string cell = text(row, column);
  const std::optional<double> value = csv::parse_real(cell, separator_);
  if (value && *value >= 0 && *value <= 0x1p36) return *value;
  throw Error(row.where,
              fmt::format("'{}' in column '{}' is no number of cycles, or could mean two; write it "
                          "as 1024 or 1024.5",
                          cell.substr(0, 40), column));
}

size_t Sheet::index_of(std::string_view column) const {
  return std::ranges::find(headings_, csv::folded(column), csv::folded) - headings_.begin();
}

void Sheet::check_headings(TenonLocation where) const {
  if (!has("cycles") && !has("NNG Operator")) {
    throw Error(where,
                "this table has neither a column 'cycles' nor the columns of Vela's per-layer CSV");
  }
  using Columns = std::span<const std::string_view>;
  for (const std::string_view column :
       has_layers() ? Columns(kLayerColumns) : Columns(kOperationColumns)) {
    if (count_of(column, headings_) > 1)
      throw Error(where, fmt::format("there are two columns for '{}'", column));
    if (has_layers() && !has(column))
      throw Error(where, fmt::format("the column '{}' of Vela's per-layer CSV is missing", column));
  }
  if (has_layers()) return;
  std::string unknown;
  for (const std::string& heading : headings_) {
    if (!heading.empty() && std::ranges::count(kOperationColumns, csv::folded(heading)) == 0)
      unknown += fmt::format("{}'{}'", unknown.empty() ? "" : ", ", heading);
  }
  if (unknown.empty()) return;
  // Only when both columns of numbers are found is it certain that no cost is lost.
  if (has("slow_port_cycles"))
    return warn(where, "these columns are unknown, and ignored: " + unknown);
  throw Error(where, fmt::format("these columns are unknown: {}; remove them, or call the one with "
                                 "the cycles on the slow port 'slow_port_cycles'",
                                 unknown));
}

// As a spreadsheet adds it under the rows: so named, and with the sum of their cycles.
void Sheet::drop_total() {
  if (rows.size() < 3 || std::ranges::none_of(rows.back().cells, csv::names_a_total)) return;
  const std::string_view column = has_layers() ? "NPU" : "cycles";
  double sum = 0;
  for (size_t row = 0; row + 1 < rows.size(); ++row) sum += cycles(rows[row], column);
  if (std::abs(cycles(rows.back(), column) - sum) >= 1) return;
  warn(rows.back().where, "this row is taken for a total, and left out");
  rows.pop_back();
}

}  // namespace tenon::ethosu_reorder
