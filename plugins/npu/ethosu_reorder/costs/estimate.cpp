// A kernel takes as long as the slowest of its multipliers, its output stage and its two ports.
#include <fmt/core.h>

#include <cmath>
#include <tenon/node.hpp>

#include "ethosu_reorder/costs/costs.hpp"
#include "ethosu_reorder/costs/vela_ini.hpp"
#include "ethosu_reorder/vela/footprint.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr std::array<std::pair<std::string_view, System>, 6> kReferenceSystems{
    {{"Ethos_U55_Deep_Embedded", {1, 0.0625, 64}},
     {"Ethos_U55_High_End_Embedded", {1, 0.125, 64}},
     {"Ethos_U65_Embedded", {1, 0.0625, 64}},
     {"Ethos_U65_Mid_End", {1, 0.46875, 500}},
     {"Ethos_U65_High_End", {1, 0.234375, 500}},
     {"Ethos_U65_Client_Server", {1, 0.75, 500}}}};

System reference_system(std::string_view name) {
  std::string known;
  for (const auto& [each, system] : kReferenceSystems) {
    if (each == name) return system;
    known += fmt::format(" {}", each);
  }
  throw Error(fmt::format("there is no reference system '{}'; there are:{}", name, known));
}

double compute_cycles(const Operation& kernel, const Npu& npu, Extents output, Extents input) {
  // The array works on blocks of pixels and of 8 channels, and wastes what a block lacks.
  const int64_t pixels = round_up(output.height, npu.macs >= 256 ? 2 : 1) *
                         round_up(output.width, npu.macs >= 128 ? 2 : 1);
  const int64_t taps = (kernel[reg::kKernelWidth] + 1) * (kernel[reg::kKernelHeight] + 1);
  const bool is_kernel_first = (kernel[reg::kKernelStride] & 4) != 0;
  const auto outputs = static_cast<double>(pixels * round_up(output.depth, 8));
  // Per output, in cycles times multipliers.
  double work = 64;
  if (kernel.opcode == Opcode::kConv) {
    work = is_kernel_first ? static_cast<double>(round_up(taps, 4)) * round_up(input.depth, 8)
                           : static_cast<double>(taps) * round_up(input.depth, 32);
  } else if (kernel.opcode == Opcode::kDepthwise) {
    work = 9.5 * static_cast<double>(round_up(taps, 4));
  } else if (kernel.opcode == Opcode::kPool) {
    constexpr int kSumOverChannels = 2;
    work = 16.0 * static_cast<double>(kernel.parameter == kSumOverChannels ? input.depth : taps);
  }
  return outputs * std::max(64.0, work * input.element_bytes) / static_cast<double>(npu.macs);
}

}  // namespace

MemorySpeeds speeds_of(const Npu& npu, std::string name, const std::string& ini_path) {
  if (name.empty() && ini_path.empty())
    name = npu.is_u65 ? "Ethos_U65_High_End" : "Ethos_U55_High_End_Embedded";
  const System system = ini_path.empty() ? reference_system(name) : system_in(ini_path, name);
  const double bus_bytes = npu.is_u65 ? 16 : 8;
  return {bus_bytes * system.sram_scale, bus_bytes * system.slow_scale, system.slow_latency};
}

std::vector<Cost> estimate_costs(const NpuOperator& npu, const MemorySpeeds& speeds) {
  std::vector<Cost> costs;
  for (const Operation& operation : npu.stream.operations) {
    const std::vector<Operand> operands = operands_of(operation, npu.stream.npu);
    double slow = 0;
    double fast = 0;
    for (const Operand& operand : operands) {
      if (operand.region == kShram) continue;
      const auto [height, width, depth, element] = operand.extents;
      // A feature map is fetched pixel by pixel, in beats of 16 bytes.
      const int64_t beats = height * width * round_up(depth * element, 16);
      const int64_t bytes = bytes_in(operand.held);
      if (operand.region < npu.sram_region) {
        slow += static_cast<double>(std::max(beats, bytes)) / speeds.slow_bytes_per_cycle;
      } else {
        fast += static_cast<double>(bytes) / speeds.sram_bytes_per_cycle;
      }
    }
    if (operation.is_copy()) {
      const double cycles = slow > 0 ? slow + speeds.slow_latency : fast;
      costs.push_back({cycles, slow > 0 ? cycles : 0});
    } else {
      const double compute =
          compute_cycles(operation, npu.stream.npu, operands[0].extents, operands[1].extents);
      costs.push_back({std::max({compute, slow, fast}), slow});
    }
  }
  return costs;
}

}  // namespace tenon::ethosu_reorder
