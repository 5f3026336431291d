#include "ethosu_reorder/schedule/heuristics.hpp"

#include <utility>

namespace tenon::ethosu_reorder {
namespace {

// A compute and the copies before it. Trailing copies make a last cell with no compute.
struct Cell {
  Order global_copies;
  Order rest;  // stays where it is; ends with the compute
  int64_t compute_cycles = 0;
};

bool depends_on_any(const Program& program, const Order& movers, const Order& crossed) {
  return std::any_of(movers.begin(), movers.end(), [&](int mover) {
    return std::any_of(crossed.begin(), crossed.end(),
                       [&](int job) { return depends(program.jobs[mover], program.jobs[job]); });
  });
}

std::vector<Cell> cells_of(const Program& program) {
  std::vector<Cell> cells(1);
  for (const int index : written_order(program)) {
    const Job& job = program.jobs[index];
    Cell& cell = cells.back();
    const bool leads = job.is_global_copy && !depends_on_any(program, {index}, cell.rest);
    (leads ? cell.global_copies : cell.rest).push_back(index);
    if (job.queue != kKernels) continue;
    cell.compute_cycles = job.cycles;
    cells.emplace_back();
  }
  return cells;
}

}  // namespace

Order move_by_count(const Program& program, int64_t movements) {
  Order order = written_order(program);
  for (size_t start = 1; start < order.size(); ++start) {
    const Job& copy = program.jobs[order[start]];
    if (!copy.is_global_copy) continue;
    for (size_t at = start; at > 0 && static_cast<int64_t>(start - at) < movements; --at) {
      const Job& above = program.jobs[order[at - 1]];
      if (above.queue != kKernels || depends(copy, above)) break;
      std::swap(order[at - 1], order[at]);
    }
  }
  return order;
}

Order move_by_cycles(const Program& program) {
  std::vector<Cell> cells = cells_of(program);
  Order order = std::exchange(cells[0].global_copies, {});
  // The copies of one cell travel together.
  const auto climb = [&](size_t from) {
    Order& copies = cells[from].global_copies;
    Cell& above = cells[from - 1];
    if (!above.global_copies.empty() || depends_on_any(program, copies, above.rest)) return false;
    std::swap(copies, above.global_copies);
    return true;
  };
  std::vector<bool> has_climbed(cells.size());
  for (size_t cell = 1; cell < cells.size(); ++cell) has_climbed[cell - 1] = climb(cell);
  std::vector<int64_t> crossed(cells.size());
  for (size_t cell = 0; cell < cells.size(); ++cell) {
    if (has_climbed[cell]) crossed[cell] = cells[cell].compute_cycles;
  }
  for (size_t cell = cells.size() - 1; cell > 0; --cell) {
    int64_t cycles = 0;
    for (const int copy : cells[cell].global_copies) cycles += program.jobs[copy].cycles;
    if (crossed[cell] < cycles && climb(cell)) {
      crossed[cell - 1] = crossed[cell] + cells[cell - 1].compute_cycles;
    }
  }
  for (const Cell& cell : cells) {
    order.insert(order.end(), cell.global_copies.begin(), cell.global_copies.end());
    order.insert(order.end(), cell.rest.begin(), cell.rest.end());
  }
  return order;
}

}  // namespace tenon::ethosu_reorder
