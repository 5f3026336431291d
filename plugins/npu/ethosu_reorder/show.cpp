#include "ethosu_reorder/show.hpp"

#include <fmt/core.h>

#include <tenon/report.hpp>

#include "ethosu_reorder/schedule/memory.hpp"
#include "plumbing/csv.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr std::array<const char*, 2> kLanes{"copies", "kernels"};

struct Row {
  std::string_view function;
  const Job* job;
  Event event;
  std::string_view waited_for;
  int64_t live_bytes;
};

std::vector<Row> rows_of(const std::vector<ShownFunction>& functions) {
  std::vector<Row> rows;
  int64_t origin = 0;
  for (const auto& [unit, schedule, waits] : functions) {
    const std::vector<Job>& jobs = unit->program.jobs;
    const Timeline timeline = simulate(unit->program, schedule.order, waits);
    const std::vector<int64_t> live = live_bytes(unit->program, schedule.order);
    for (size_t position = 0; position < live.size(); ++position) {
      Event event = timeline.events[position];
      event.start += origin;
      event.stop += origin;
      rows.push_back({unit->function.text(), &jobs[event.job], event,
                      event.waited_for < 0 ? std::string_view() : jobs[event.waited_for].label,
                      live[position]});
    }
    origin += timeline.cycles;
  }
  return rows;
}

Nodes cells_of(const Row& row) {
  return {str(row.function),        str(row.job->label),
          integer(row.event.start), integer(row.event.stop - row.event.start),
          integer(row.event.stall), str(row.waited_for),
          integer(row.live_bytes)};
}

void report_timeline(std::string_view title, const std::vector<Row>& rows) {
  std::vector<report::Activity> activities;
  activities.reserve(rows.size());
  for (const Row& row : rows) {
    activities.push_back({kLanes[row.job->queue], row.job->label, row.event.start, row.event.stop});
  }
  report::timeline(title, "modelled cycles", activities);
}

}  // namespace

std::string operations_csv(const std::vector<ShownFunction>& functions) {
  std::string text = "function,operation,start,modelled_cycles,stall,waited_for,live_sram_bytes\n";
  for (const Row& row : rows_of(functions)) {
    for (const Node cell : cells_of(row)) {
      text += (cell.is<Int>() ? std::to_string(cell.integer()) : csv::quote(cell.text())) + ',';
    }
    text.back() = '\n';
  }
  return text;
}

// Labels are made of kinds' names and numbers, so nothing here needs escaping.
std::string chrome_trace(const std::vector<ShownFunction>& functions) {
  std::string text = R"({"traceEvents": [
{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Ethos-U: 1 us is 1 modelled cycle"}})";
  for (const Queue queue : {kCopies, kKernels}) {
    text += fmt::format(R"(,
{{"ph": "M", "pid": 1, "tid": {}, "name": "thread_name", "args": {{"name": "{}"}}}})",
                        queue + 1, kLanes[queue]);
  }
  for (const Row& row : rows_of(functions)) {
    text += fmt::format(R"(,
{{"ph": "X", "pid": 1, "tid": {}, "name": "{}", "ts": {}, "dur": {}, )"
                        R"("args": {{"stall": {}, "waited_for": "{}"}}}})",
                        row.job->queue + 1, row.job->label, row.event.start,
                        row.event.stop - row.event.start, row.event.stall, row.waited_for);
    if (row.job->queue != kKernels) continue;
    text += fmt::format(R"(,
{{"ph": "C", "pid": 1, "name": "live SRAM", "ts": {}, "args": {{"bytes": {}}}}})",
                        row.event.start, row.live_bytes);
  }
  return text + "\n]}\n";
}

void report_schedules(const std::vector<ShownFunction>& before,
                      const std::vector<ShownFunction>& after) {
  if (!report::is_wanted()) return;
  const std::vector<Row> rows = rows_of(after);
  report_timeline("Ethos-U timeline before", rows_of(before));
  report_timeline("Ethos-U timeline after", rows);
  Nodes cells;
  for (const Row& row : rows) cells.push_back(list(cells_of(row)));
  report::table("Ethos-U operations",
                {"Function", "Operation", "Start", "Cycles", "Stall", "Waited for", "Live SRAM"},
                cells,
                "All cycles are modelled. A stall is how long the operation's queue was idle.");
  for (const ShownFunction& each : after) {
    report_memory(fmt::format("Buffers placed in {}", each.unit->function.text()),
                  each.unit->program, each.schedule);
  }
}

}  // namespace tenon::ethosu_reorder
