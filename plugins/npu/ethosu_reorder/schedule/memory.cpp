#include "ethosu_reorder/schedule/memory.hpp"

#include <tenon/report.hpp>

namespace tenon::ethosu_reorder {

Spans lifetimes_of(const Program& program, const Order& order) {
  Spans lifetimes(program.storages.size());
  for (int64_t position = 0; position < std::ssize(order); ++position) {
    for (const Touch& touch : program.jobs[order[position]].touches) {
      if (!program.storages[touch.storage].is_planned) continue;
      Span& life = lifetimes[touch.storage];
      life = {life.end == 0 ? position : life.begin, position + 1};
    }
  }
  return lifetimes;
}

std::vector<int64_t> live_bytes(const Program& program, const Order& order) {
  std::vector<int64_t> live(order.size() + 1);
  const Spans lifetimes = lifetimes_of(program, order);
  for (int storage = 0; storage < std::ssize(lifetimes); ++storage) {
    live[lifetimes[storage].begin] += program.planned_bytes(storage);
    live[lifetimes[storage].end] -= program.planned_bytes(storage);
  }
  live.pop_back();
  std::partial_sum(live.begin(), live.end(), live.begin());
  // A movable copy runs beside the feature maps of the fixed job that follows it.
  int64_t occupied = 0;
  for (size_t position = order.size(); position-- > 0;) {
    const Job& job = program.jobs[order[position]];
    if (!job.is_movable) occupied = bytes_in(job.occupied);
    live[position] += occupied;
  }
  return live;
}

packing::Packing pack_order(const Program& program, const Order& order,
                            std::optional<int64_t> capacity) {
  // The searches pack many orders, and a long one many times over would dominate their time.
  constexpr double kEffortTimesJobs = 10;
  const Spans lifetimes = lifetimes_of(program, order);
  std::vector<packing::PackItem> items;
  std::vector<int> owners;
  for (int storage = 0; storage < std::ssize(lifetimes); ++storage) {
    const Span life = lifetimes[storage];
    if (life.end == 0) continue;
    items.push_back({program.planned_bytes(storage), program.alignment, {{life.begin, life.end}}});
    owners.push_back(storage);
  }
  packing::Packing packing;
  if (!items.empty()) {
    const double effort = std::min(1.0, kEffortTimesJobs / static_cast<double>(order.size()));
    packing = packing::pack(items, {.capacity = capacity, .effort = effort});
  }
  Addresses addresses(program.storages.size());
  for (size_t item = 0; item < items.size(); ++item)
    addresses[owners[item]] = packing.offsets[item];
  packing.offsets = std::move(addresses);
  return packing;
}

void report_memory(std::string_view title, const Program& program, const Schedule& schedule) {
  const Spans lifetimes = lifetimes_of(program, schedule.order);
  std::vector<std::string> names;
  std::vector<report::Box> boxes;
  for (int storage = 0; storage < std::ssize(lifetimes); ++storage) {
    const Span life = lifetimes[storage];
    if (life.end == 0) continue;
    boxes.push_back({std::ssize(names), life.begin, life.end, schedule.addresses[storage],
                     program.planned_bytes(storage)});
    names.push_back(program.storages[storage].name);
  }
  report::memory(title, names, boxes, {}, "Time counts operations in stream order.");
}

int64_t height_of(const Program& program, const Schedule& schedule) {
  const Spans lifetimes = lifetimes_of(program, schedule.order);
  int64_t height = 0;
  for (int storage = 0; storage < std::ssize(lifetimes); ++storage) {
    if (lifetimes[storage].end == 0) continue;
    height = std::max(height, schedule.addresses[storage] + program.planned_bytes(storage));
  }
  return height;
}

}  // namespace tenon::ethosu_reorder
