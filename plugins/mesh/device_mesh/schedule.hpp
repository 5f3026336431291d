// What every device does, in order, and where its shards lie. It is all that running needs.
#pragma once

#include <string>
#include <tenon/sdk.hpp>
#include <vector>

#include "device_mesh/routes.hpp"

namespace tenon::device_mesh {

// A tensor in one layout. Each device keeps its box, compact, at `offset` in its arena.
struct Shard {
  std::string name;
  LayoutId layout = 0;
  DType dtype;
  int64_t offset = 0;

  // If its shape is symbolic: the formulas of its extents, and its place in the schedule's blocks.
  Node formulas{};
  std::optional<size_t> block{};
};

// A tensor parameter of the entry, through which a compute step gets one of its shards.
struct Slot {
  DType dtype;
  bool is_written = false;
};

struct Step {
  enum class Type { kLoad, kCompute, kMove, kStore, kConstant };

  Type type = Type::kCompute;
  std::vector<size_t> shards;  // a compute's operands; a move's source and target; else one
  int64_t number = 0;  // a parameter of the program, a compute's case in the entry, or a constant
  Move move{};
  bool is_saving = false;  // a move that only serves to write a result
  Range staging{};         // in the arena
  std::optional<size_t> staging_block{};
  std::vector<size_t> slots{};  // for each of a compute's shards

  // For a split minimum or maximum that forgets at a NaN. Its usual case only shows whether there
  // is one. This case has the program's own meaning, if the devices run it in turn.
  std::optional<int64_t> number_in_turn{};

  // For a collective that goes on beside the next steps: the first one that must wait for it.
  std::optional<size_t> awaited_by{};

  bool runs_once = false;  // it copies a share of a constant, which then stays

  [[nodiscard]] bool communicates() const {
    return type == Type::kMove && move.motion != Motion::kLocal && !is_saving;
  }
};

// An arena has a fixed part and then, for symbolic shapes, one that is laid out for each run.
struct Schedule {
  std::vector<Shard> shards;
  std::vector<Step> steps;
  std::vector<Slot> slots;
  Nodes constants;  // blobs
  int64_t fixed_bytes = 0;
  int64_t arena_bytes = 0;  // both parts

  std::vector<Range> blocks;  // the steps during which each piece of the second part is in use
  int64_t alignment = 1;
  std::optional<int64_t> most_bytes;
  Nodes checks;  // of the symbols: pairs of a formula that must hold and a message
};

// As a map of literals, which stands among the global infos and in an artifact's manifest.
inline constexpr std::string_view kScheduleKey = "mesh_schedule";
Node write_schedule(const Schedule& schedule, const Layouts& layouts);

// What a code generator adds to an artifact: the schedule, with its constants in a file.
Node artifact_with_schedule(Node written);

// Of a module or of an artifact. None if that is not sharded.
Node schedule_in(Node program);
std::vector<std::string_view> constants_in(Node program);

// The highest device id, plus one.
int64_t ranks_needed(Node written);

// For these values of the symbols. It is an Error if they fail a check, or pass the memory limit.
Schedule read_schedule(Node written, std::span<const int64_t> extents, Layouts& layouts);

// The first of a step's shards that is partial, or null.
const Shard* partial_shard(const Schedule& schedule, const Step& step, const Layouts& layouts);

// Of the device that holds most.
int64_t bytes_of(const Shard& shard, const Layouts& layouts);

// The room that a step needs for its messages.
int64_t staging_bytes(const Schedule& schedule, const Step& step, const Layouts& layouts,
                      Router& router);

// The most that any device receives, by the layouts alone.
double predicted_bytes(const Schedule& schedule, const Layouts& layouts);

}  // namespace tenon::device_mesh
