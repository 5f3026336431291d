// A .tflite file that Vela has compiled: its NPU operators, and the arena around them. These are
// the file's own statements, with no analysis, so that both the scheduler and the proof may use
// them.
#pragma once

#include "ethosu_reorder/schedule/spans.hpp"
#include "ethosu_reorder/vela/stream.hpp"

namespace tenon::ethosu_reorder {

struct NpuOperator {
  int index = 0;  // among the model's operators
  Stream stream;
  std::array<int64_t, kRegions> region_bytes{};
  int sram_region = 1;  // 2 if any of the model's streams uses fast scratch; region 1 is then slow
  int constants = 0;    // the tensor that is region 0
  int64_t scratch_offset = 0;  // where region 1 starts in the arena

  uint32_t payload_buffer = 0;
  // Where the file holds the extents of the payload's tensor, and of those that reserve the SRAM.
  size_t payload_extent = 0;
  std::vector<size_t> sram_extents;

  [[nodiscard]] int64_t sram_bytes() const { return region_bytes[sram_region]; }
};

// A tensor to which the plan gives a place in the arena. The lists below leave out all others.
struct PlacedTensor {
  int index = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  bool has_known_size = true;  // if not, it has at most `bytes`
};

struct CpuOperator {
  int index = 0;
  std::string name;
  std::vector<PlacedTensor> inputs;
  std::vector<PlacedTensor> outputs;
};

// The main subgraph. Both lists of operators are in order of execution.
struct VelaModel {
  std::vector<NpuOperator> npu_operators;  // at least one
  std::vector<CpuOperator> cpu_operators;
  std::vector<PlacedTensor> inputs;
  std::vector<PlacedTensor> outputs;
  std::vector<PlacedTensor> variables;   // of every subgraph
  std::map<int, std::string> constants;  // by tensor, without the command streams
};

// Every stream is decoded, and stays within its regions.
VelaModel read_vela_model(std::string_view file);

// The file with these operators' streams and sizes of SRAM.
std::string write_npu_operators(std::string_view file, const std::vector<NpuOperator>& operators);

}  // namespace tenon::ethosu_reorder
