#include "device_mesh/lower/overlap.hpp"

namespace tenon::device_mesh {
namespace {

bool may_run_together(const Task& a, const Task& b) {
  const auto meet = [](const std::vector<size_t>& some, const std::vector<size_t>& others) {
    return std::ranges::find_first_of(some, others) != some.end();
  };
  return !meet(a.writes, b.writes) && !meet(a.writes, b.reads) && !meet(a.reads, b.writes);
}

// A collective holds memory from its start. So none starts before the place where the last one was
// needed, unless both serve one operation: else all gathered weights would be alive at once.
void start_early(std::vector<Task>& tasks) {
  std::optional<size_t> last_start;
  size_t after_last_need = 0;
  for (size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].step.communicates()) continue;
    const bool joins_last = last_start && tasks[*last_start].operation == tasks[index].operation;
    const size_t earliest = joins_last ? *last_start + 1 : after_last_need;
    size_t place = index;
    for (; place > earliest && may_run_together(tasks[place - 1], tasks[place]); --place)
      std::swap(tasks[place - 1], tasks[place]);
    last_start = place;
    after_last_need = index + 1;
  }
}

}  // namespace

void overlap_collectives(std::vector<Task>& tasks) {
  start_early(tasks);
  for (size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].step.communicates()) continue;
    bool has_work_beside = false;
    size_t next = index + 1;
    for (; next < tasks.size() && may_run_together(tasks[index], tasks[next]); ++next)
      has_work_beside = has_work_beside || tasks[next].step.type == Step::Type::kCompute;
    if (has_work_beside && next < tasks.size()) tasks[index].step.awaited_by = next;
  }
}

}  // namespace tenon::device_mesh
