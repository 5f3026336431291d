// Takes the ranks of this process through a schedule together.
#pragma once

#include "device_mesh/run/local_device.hpp"
#include "device_mesh/run/movement.hpp"
#include "device_mesh/schedule.hpp"

namespace tenon::device_mesh {

class Runner {
 public:
  Runner(Node program, LocalDevice& local, Job& job);

  void run(const TenonArguments& arguments);

 private:
  struct Rank {
    int64_t id;
    std::shared_ptr<char> fixed_part;  // of its arena
    std::shared_ptr<char> varying_part;
  };

  struct Failure {
    double precedence;  // unique, and highest for the earliest
    std::string message;
  };

  void lay_out(const Shape& extents);
  void allocate_arenas();
  void find_resident_inputs();

  [[nodiscard]] const Shard& shard_of(size_t step) const;
  [[nodiscard]] char* address(int64_t rank, int64_t offset) const;
  [[nodiscard]] Tile tile_of(const Shard& shard, int64_t rank) const;
  [[nodiscard]] Tile whole(size_t step, const void* data) const;
  [[nodiscard]] Tile parameter(size_t step, const TenonArguments& arguments) const;

  bool follow(const TenonArguments& arguments, bool takes_turns);
  void load(size_t step, const Tile& from);
  void load_constant(size_t step);
  void compute(size_t index, bool takes_turns);
  void run_case(size_t index, int64_t number, const Rank& rank);
  [[nodiscard]] bool holds_nan(const Shard& share, int64_t rank) const;
  void compute_in_turn(size_t index, const Shard& share);
  void reduce_in_place(size_t index, const Shard& share, int64_t axis);
  void move(size_t index);
  void finish_moves_awaited_by(size_t step);
  void store(size_t step, const Tile& to);
  bool conclude();

  Node written_;
  std::vector<std::string_view> constants_;
  LocalDevice& local_;
  LocalMemory& memory_;
  Job& job_;
  std::map<int64_t, Rank> ranks_;
  int64_t varying_room_ = 0;
  bool has_constants_ = false;  // in the arenas, from an earlier run

  // For the last run's extents.
  std::optional<Shape> extents_;
  Layouts layouts_;
  Schedule schedule_;
  std::vector<bool> is_resident_;  // this and the next two are for each step
  std::vector<std::optional<Movement>> movements_;
  std::vector<char*> bound_;  // the caller's tensor in the last run

  // For this run.
  std::multimap<size_t, Movement*> under_way_;  // by the step that awaits it
  std::map<int64_t, double> bytes_received_;
  std::optional<Failure> failure_;
  bool has_met_nan_ = false;
};

}  // namespace tenon::device_mesh
