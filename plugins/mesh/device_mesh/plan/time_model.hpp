// How long a device takes to compute and to receive, roughly enough to choose between layouts.
#pragma once

#include "device_mesh/plan/stages.hpp"

namespace tenon::device_mesh {

// Times are in bytes: as many as a device could have received meanwhile. With both prices at zero,
// only traffic counts.
struct TimeModel {
  double per_operation = 0;
  double per_collective = 0;

  // From the options of the pass `shard`.
  static TimeModel from_options();
};

// What reading or writing a byte of a device's own memory is worth.
inline constexpr double kOperationsPerByte = 2;

// A weight or an input comes from main memory, where a result is likely still in a cache.
inline constexpr double kOperationsPerLoadedByte = 8;

// In one iteration of the innermost of the stage's loops.
double operations_in(const Stage& stage, const Symbols& symbols);

}  // namespace tenon::device_mesh
