// Costs from a CSV file. Vela's has a row for each layer, and a stream does not say which kernels
// are the stripes and depth slices of one layer, so that is inferred and checked against the rows.
#include <fmt/core.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <set>
#include <tenon/node.hpp>

#include "ethosu_reorder/costs/costs.hpp"
#include "ethosu_reorder/costs/sheet.hpp"
#include "ethosu_reorder/vela/footprint.hpp"
#include "plumbing/csv.hpp"

namespace tenon::ethosu_reorder {
namespace {

void apply_operations(const Sheet& table, const std::vector<const NpuOperator*>& operators,
                      std::vector<Cost>& costs) {
  if (table.rows.size() != costs.size()) {
    throw Error(fmt::format("this table has {} rows, but the model has {} operations",
                            table.rows.size(), costs.size()));
  }
  size_t index = 0;
  for (const NpuOperator* npu : operators) {
    for (const Operation& operation : npu->stream.operations) {
      const Sheet::Row& row = table.rows[index];
      const std::string kind = csv::folded(table.text(row, "kind"));
      if (!kind.empty() && (kind == "dma" ? "copy" : kind) != name_of(operation.opcode)) {
        throw Error(row.where, fmt::format("this row is a {}, but operation {} is a {}", kind,
                                           index, name_of(operation.opcode)));
      }
      Cost& cost = costs[index++];
      const double cycles = table.cycles(row, "cycles");
      const double port = operation.is_copy() && cost.port_cycles > 0 ? cycles : cost.port_cycles;
      cost = {cycles, table.has("slow_port_cycles") ? table.cycles(row, "slow_port_cycles") : port};
    }
  }
}

struct Layer {
  std::vector<int64_t> settings;
  std::vector<size_t> kernels;
  std::vector<int64_t> weights;  // where among the constants each kernel's weights came from
  Operand last_output;
  Opcode opcode;
  std::set<size_t> copies;  // of its weights
};

// What all parts of a layer have in common.
std::vector<int64_t> settings_of(const Operation& kernel) {
  constexpr Register kIfmZeroPoint = 0x109, kOfmZeroPoint = 0x118, kMin = 0x126, kMax = 0x127;
  std::vector<int64_t> settings{static_cast<int64_t>(kernel.opcode), kernel.parameter};
  for (const int name :
       std::initializer_list<int>{reg::kKernelWidth, reg::kKernelHeight, reg::kKernelStride,
                                  reg::kOfmWidth, reg::kStrideY, reg::kStrideY + reg::kOfm,
                                  reg::kOfmPrecision, kIfmZeroPoint, kOfmZeroPoint, kMin, kMax}) {
    settings.push_back(kernel[name]);
  }
  return settings;
}

// Whether the kernel goes on where the layer stopped, in its channels or its rows.
bool continues(const Layer& layer, const Operation& kernel, const std::vector<Operand>& operands) {
  const Operand& last = layer.last_output;
  for (const Operand& input : operands) {
    if (!input.is_written && input.region == last.region && intersect(input.held, last.held))
      return false;
  }
  const Spans& held = operands[0].held;
  if (last.region != operands[0].region || intersect(held, last.held)) return false;
  const bool wraps =
      last.bounds.size() > 1 || last.extents.height < kernel[reg::kHeight0 + reg::kOfm];
  return wraps || united(held, last.held).size() < held.size() + last.held.size();
}

void add_layers(const NpuOperator& npu, size_t& index, std::vector<Layer>& layers) {
  const auto first = static_cast<ptrdiff_t>(layers.size());
  std::vector<const Operation*> copies;
  size_t previous = SIZE_MAX;
  for (const Operation& operation : npu.stream.operations) {
    const size_t own = index++;
    if (operation.is_copy()) {
      copies.push_back(&operation);
      continue;
    }
    const std::vector<Operand> operands = operands_of(operation, npu.stream.npu);
    const bool has_weights = operands[2].weight_base != 0;
    std::optional<size_t> feed;
    int64_t weights = has_weights ? operation[reg::kWeightBases[0]] : -1;
    for (auto copy = copies.rbegin(); has_weights && copy != copies.rend(); ++copy) {
      const int64_t within = weights - (**copy)[reg::kTarget];
      if ((**copy)[reg::kTargetRegion] != operands[2].region) continue;
      if (within < 0 || within >= (**copy)[reg::kLength]) continue;
      weights = (**copy)[reg::kSource] + within;
      feed = own - (&operation - *copy);
      break;
    }
    const std::vector<int64_t> settings = settings_of(operation);
    auto layer = std::find_if(layers.begin() + first, layers.end(), [&](const Layer& each) {
      if (each.settings != settings) return false;
      if (has_weights && std::count(each.weights.begin(), each.weights.end(), weights) != 0)
        return true;
      const bool may_interleave = !has_weights && each.last_output.extents.width > 1;
      return (each.kernels.back() == previous || may_interleave) &&
             continues(each, operation, operands);
    });
    if (layer == layers.end())
      layer = layers.insert(layer, {settings, {}, {}, {}, operation.opcode, {}});
    layer->kernels.push_back(previous = own);
    layer->weights.push_back(weights);
    if (feed) layer->copies.insert(*feed);
    layer->last_output = operands[0];
  }
}

void apply_layers(Sheet table, const std::vector<const NpuOperator*>& operators,
                  std::vector<Cost>& costs) {
  // Fused activations and CPU operators have rows too.
  std::erase_if(table.rows, [&](const Sheet::Row& row) {
    return table.cycles(row, "NPU") == 0 || table.text(row, "Target") == "CPU" ||
           table.text(row, "NNG Operator").starts_with("Mem");
  });
  std::vector<Layer> layers;
  size_t index = 0;
  for (const NpuOperator* npu : operators) add_layers(*npu, index, layers);
  constexpr std::string_view kAdvice = "give a row for each operation instead";
  if (layers.size() != table.rows.size()) {
    throw Error(fmt::format("this table has {} layers, but the model's kernels seem to form {}; {}",
                            table.rows.size(), layers.size(), kAdvice));
  }
  for (index = 0; index < layers.size(); ++index) {
    const Sheet::Row& row = table.rows[index];
    const Layer& layer = layers[index];
    const std::string name = table.text(row, "NNG Operator");
    if (name.starts_with("Depthwise") != (layer.opcode == Opcode::kDepthwise)) {
      throw Error(row.where, fmt::format("this layer is a {}, but its kernels would be {}; {}",
                                         name, name_of(layer.opcode), kAdvice));
    }
    Cost estimated;
    for (const size_t kernel : layer.kernels) {
      estimated = {estimated.cycles + costs[kernel].cycles,
                   estimated.port_cycles + costs[kernel].port_cycles};
    }
    // Where no kernel reads slow memory, the layer's traffic there is that of its copies.
    const double port = estimated.port_cycles == 0
                            ? 0
                            : table.cycles(row, "DRAM AC") + table.cycles(row, "OffFlash AC") +
                                  table.cycles(row, "OnFlash AC");
    // Vela's figure includes any part of those copies that it could not hide, and we time them
    // apart.
    double copying = 0;
    for (const size_t copy : layer.copies) copying += costs[copy].cycles;
    const double with_copies = table.cycles(row, "NPU");
    const double compute = std::clamp(estimated.cycles, with_copies - copying, with_copies);
    const double cycles = std::max({compute, table.cycles(row, "SRAM AC"), port});
    for (const size_t kernel : layer.kernels) {
      const double share = costs[kernel].cycles / estimated.cycles;
      costs[kernel] = {cycles * share, port * share};
    }
  }
}

}  // namespace

std::string read_named_file(const std::string& path) {
  constexpr size_t kLargest = size_t{1} << 31;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (file && std::ferror(file.get()) == 0 && contents.size() < kLargest) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::feof(file.get()) != 0) return contents;
  }
  throw Error({str(path).handle(), 0, 0},
              fmt::format("cannot read it: {}",
                          contents.size() < kLargest ? std::strerror(errno) : "it is too large"));
}

void apply_cost_table(const std::string& path, const std::vector<const NpuOperator*>& operators,
                      std::vector<Cost>& costs) {
  const At at({str(path).handle(), 0, 0});
  const Sheet table(path);
  if (table.has_layers()) return apply_layers(table, operators, costs);
  apply_operations(table, operators, costs);
}

}  // namespace tenon::ethosu_reorder
