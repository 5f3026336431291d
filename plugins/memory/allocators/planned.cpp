// Replays a plan: request after request gets the next row's offset in one block. The plan is only a
// hint. A row is used if it suits the request and its bytes are free, so nothing can overlap,
// however far the workload departs from it.
#include <fmt/core.h>

#include <map>
#include <tenon/build.hpp>
#include <vector>

#include "allocators/strategy.hpp"
#include "plumbing/csv.hpp"
#include "plumbing/files.hpp"

namespace tenon::allocators {
namespace {

struct Row {
  int64_t lower = 0;
  uint64_t bytes = 0;
  uint64_t offset = 0;
  bool is_live = false;
};

std::vector<Row> read_plan(const std::string& path) {
  const std::optional<std::string> file = plumbing::read_file(path);
  if (!file) throw Error({}, plumbing::system_message("cannot read the plan", path));
  const std::string text = csv::decode(*file, path);
  csv::RecordReader records(text, ',');
  std::vector<std::string> header;
  records.next(header);
  std::vector<Row> rows;
  for (std::vector<std::string> cells; records.next(cells);) {
    const auto number = [&](std::string_view column) {
      const size_t at = std::find(header.begin(), header.end(), column) - header.begin();
      const auto value = at < std::min(header.size(), cells.size())
                             ? csv::parse_integer(cells[at], ',')
                             : std::nullopt;
      if (value && *value >= 0 && *value < int64_t{1} << 58) return *value;
      throw Error(
          {str(path).handle(), records.line(), 0},
          fmt::format("this row has no valid '{}'; a plan is what `tenon build TRACE.csv` writes",
                      column));
    };
    rows.push_back({number("lower"), std::max<uint64_t>(number("size"), 1),
                    static_cast<uint64_t>(number("offset"))});
  }
  std::sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::pair(a.lower, a.offset) < std::pair(b.lower, b.offset);
  });
  return rows;
}

class Planned final : public Strategy {
 public:
  Planned(std::unique_ptr<Strategy> others, std::vector<Row> rows)
      : others_(std::move(others)), rows_(std::move(rows)) {
    for (const Row& row : rows_) height_ = std::max(height_, row.offset + row.bytes);
  }
  ~Planned() override { Planned::trim(); }

  Block take(uint64_t bytes, uint64_t alignment) override {
    // Rows that are still live belong to the workload's set-up; a few others may have been skipped.
    constexpr int kMostSkipped = 8;
    constexpr uint64_t kBlockAlignment = 4096;
    int skipped = 0;
    for (size_t step = 0;
         step < rows_.size() && skipped < kMostSkipped && alignment <= kBlockAlignment; ++step) {
      const size_t index = (next_ + step) % rows_.size();
      Row& row = rows_[index];
      if (row.is_live) continue;
      ++skipped;
      const auto above = live_.lower_bound(row.offset + bytes);
      if (row.bytes != bytes || row.offset % alignment != 0 ||
          (above != live_.begin() && std::prev(above)->second > row.offset))
        continue;
      if (whole_.data == nullptr) whole_ = others_->take(height_, kBlockAlignment);
      if (whole_.data == nullptr) break;
      live_.emplace_hint(above, row.offset, row.offset + bytes);
      row.is_live = true;
      next_ = index + 1;
      return {whole_.data + row.offset, bytes, static_cast<uint32_t>(index)};
    }
    return others_->take(bytes, alignment);
  }

  void give(const Block& block) override {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(block.data) - reinterpret_cast<uintptr_t>(whole_.data);
    if (whole_.data == nullptr || offset >= height_) return others_->give(block);
    live_.erase(offset);
    rows_[block.tag].is_live = false;
  }

  void trim() override {
    if (whole_.data != nullptr && live_.empty()) others_->give(std::exchange(whole_, {}));
    others_->trim();
  }

 private:
  std::unique_ptr<Strategy> others_;
  std::vector<Row> rows_;
  uint64_t height_ = 0;
  Block whole_;
  size_t next_ = 0;
  std::map<uint64_t, uint64_t> live_;  // from offset to end
};

}  // namespace

std::unique_ptr<Strategy> make_planned(std::unique_ptr<Strategy> others, const std::string& path) {
  return std::make_unique<Planned>(std::move(others), read_plan(path));
}

}  // namespace tenon::allocators
