// A CSV file of costs, in any form that a spreadsheet saves: with a row for each operation, or
// Vela's with a row for each layer.
#pragma once

#include <string>
#include <tenon/node.hpp>
#include <vector>

namespace tenon::ethosu_reorder {

class Sheet {
 public:
  struct Row {
    std::vector<std::string> cells;
    TenonLocation where;
  };

  // Refuses a file that lacks a column of its form, or may have one under another name.
  explicit Sheet(const std::string& path);

  std::vector<Row> rows;

  [[nodiscard]] bool has_layers() const { return !has("cycles"); }
  [[nodiscard]] bool has(std::string_view column) const;

  // Empty if there is no such column.
  [[nodiscard]] std::string text(const Row& row, std::string_view column) const;
  [[nodiscard]] double cycles(const Row& row, std::string_view column) const;

 private:
  [[nodiscard]] size_t index_of(std::string_view column) const;
  void check_headings(TenonLocation where) const;
  void drop_total();

  std::vector<std::string> headings_;
  char separator_ = ',';
};

}  // namespace tenon::ethosu_reorder
