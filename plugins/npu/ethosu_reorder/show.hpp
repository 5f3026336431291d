// Schedules as tables and timelines. Functions follow each other with no time between them.
#pragma once

#include "ethosu_reorder/ir/unit.hpp"
#include "ethosu_reorder/schedule/timing.hpp"

namespace tenon::ethosu_reorder {

struct ShownFunction {
  const Unit* unit;
  Schedule schedule;
  std::vector<Waits> waits;
};

// A row for each operation.
std::string operations_csv(const std::vector<ShownFunction>& functions);

// In Chrome's trace format, with a cycle for each microsecond.
std::string chrome_trace(const std::vector<ShownFunction>& functions);

// Adds both timelines and the table to the report, if one is wanted.
void report_schedules(const std::vector<ShownFunction>& before,
                      const std::vector<ShownFunction>& after);

}  // namespace tenon::ethosu_reorder
