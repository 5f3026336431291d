// Turns the chosen layouts into steps, and places every shard in the devices' arena.
#pragma once

#include <tenon/draft/packing.hpp>
#include "device_mesh/plan/choices.hpp"
#include "device_mesh/schedule.hpp"

namespace tenon::device_mesh {

struct Scheduled {
  Schedule schedule;
  std::vector<size_t> operations;  // for each step, the one that it serves

  // With the symbols at their typical values.
  std::vector<std::string> names;
  std::vector<packing::PackItem> items;
  packing::Packing packing;
};

struct ScheduleOptions {
  int64_t alignment = 1;  // of each shard
  std::optional<int64_t> capacity;
  bool overlaps = false;
};

Scheduled make_schedule(Dataflow& flow, Router& router, const Plan& plan, ScheduleOptions options);

}  // namespace tenon::device_mesh
