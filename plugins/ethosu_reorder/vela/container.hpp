// A .tflite file that Vela has compiled: its NPU operators, and the arena around them.
#pragma once

#include "ethosu_reorder/schedule/spans.hpp"
#include "ethosu_reorder/vela/stream.hpp"

namespace tenon::ethosu {

struct NpuOperator {
  int index = 0;  // among the model's operators
  Stream stream;
  std::array<int64_t, kRegions> region_bytes{};
  int sram_region = 1;  // 2 if the stream uses fast scratch, which makes region 1 slow
  Spans live_out;       // of region 1: results, state, and tensors that later operators read

  uint32_t payload_buffer = 0;
  // Where the file holds the extents of the payload's tensor, and of those that reserve the SRAM.
  size_t payload_extent = 0;
  std::vector<size_t> sram_extents;

  [[nodiscard]] int64_t sram_bytes() const { return region_bytes[sram_region]; }
};

// In order of execution. Every stream is decoded, and stays within its regions.
std::vector<NpuOperator> read_npu_operators(std::string_view file);

// The file with these operators' streams and sizes of SRAM.
std::string write_npu_operators(std::string_view file, const std::vector<NpuOperator>& operators);

}  // namespace tenon::ethosu
