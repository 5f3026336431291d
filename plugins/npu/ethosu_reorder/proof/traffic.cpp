// Works from a decoded stream alone, and finds addresses the slow way: pixel by pixel.
#include "ethosu_reorder/proof/traffic.hpp"

#include <fmt/core.h>

namespace tenon::ethosu_reorder::proof {
namespace {

constexpr int kRegionShift = 50;

void append(Runs& runs, int64_t address, int64_t length) {
  if (length == 0) return;
  if (!runs.empty() && runs.back().first + runs.back().second == address) {
    runs.back().second += length;
  } else {
    runs.emplace_back(address, length);
  }
}

struct Box {
  int64_t rows, columns, channels;
};

void append_feature_map(Runs& runs, const Operation& kernel, int which, int64_t size_code,
                        bool is_bricked, Box box) {
  const auto get = [&](int name) { return kernel[name + which]; };
  const int64_t element = int64_t{1} << (size_code & 3);
  const int64_t per_row = static_cast<int32_t>(get(reg::kStrideY));
  const int64_t per_column = is_bricked ? 16 * element : static_cast<int32_t>(get(reg::kStrideX));
  const int64_t per_brick = is_bricked ? static_cast<int32_t>(get(reg::kStrideC)) : 16 * element;
  const int64_t split_column = get(reg::kWidth0) + 1;
  const std::array split_rows{get(reg::kHeight0) + 1, get(reg::kHeight1) + 1};
  std::array<int64_t, 4> tiles{};
  for (int tile = 0; tile < 4; ++tile) {
    tiles[tile] = address_in(get(reg::kRegion), get(reg::kBase + tile));
  }
  const auto visit = [&](int64_t y, int64_t x, int64_t channel) {
    const int right = x >= split_column ? 1 : 0;
    const int below = y >= split_rows[right] ? 1 : 0;
    append(runs,
           tiles[2 * below + right] + (y - below * split_rows[right]) * per_row +
               (x - right * split_column) * per_column + channel / 16 * per_brick,
           std::min<int64_t>(16, box.channels - channel) * element);
  };
  const int64_t bricks = (box.channels + 15) / 16;
  for (int64_t y = 0; y < box.rows; ++y) {
    for (int64_t step = 0; step < box.columns * bricks; ++step) {
      visit(y, is_bricked ? step % box.columns : step / bricks,
            16 * (is_bricked ? step / box.columns : step % bricks));
    }
  }
}

Box window_of(const Operation& kernel, Box output) {
  const int64_t bits = kernel[reg::kKernelStride];
  const int64_t across = ((bits >> 5 & 0xE) | (bits & 1)) + 1;
  const int64_t down = ((bits >> 8 & 0xE) | (bits >> 1 & 1)) + 1;
  int64_t last_row = (output.rows - 1) * down + kernel[reg::kKernelHeight];
  int64_t last_column = (output.columns - 1) * across + kernel[reg::kKernelWidth];
  last_row -= kernel[reg::kPadTop] + kernel[reg::kPadBottom];
  last_column -= kernel[reg::kPadLeft] + kernel[reg::kPadRight];
  const int64_t scale = kernel[reg::kUpscale] == 0 ? 1 : 2;
  return {std::max<int64_t>(last_row, 0) / scale + 1, std::max<int64_t>(last_column, 0) / scale + 1,
          kernel[reg::kIfmDepth] + 1};
}

void append_inputs(Runs& reads, const Operation& kernel, Box output) {
  const auto read = [&](int which, int64_t format, Box box) {
    append_feature_map(reads, kernel, which, format >> 2, (format >> 6 & 1) != 0, box);
  };
  if (kernel.opcode != Opcode::kElementwise) {
    read(reg::kIfm, kernel[reg::kIfmPrecision], window_of(kernel, output));
    if (kernel.opcode == Opcode::kPool) return;
    for (size_t index = 0; index < reg::kWeightBases.size(); ++index) {
      if (index >= 2 && kernel[reg::kCores] == 0) break;
      const int64_t region = kernel[index % 2 == 0 ? reg::kWeightRegion : reg::kScaleRegion];
      const Register base = reg::kWeightBases[index];
      append(reads, address_in(region, kernel[base]), kernel[base + 1]);
    }
    return;
  }
  read(reg::kIfm, kernel[reg::kIfmPrecision],
       {output.rows, output.columns, kernel[reg::kIfmDepth] + 1});
  const auto repeats = [&](int bit) { return (kernel[reg::kBroadcast] >> bit & 1) != 0; };
  if (repeats(7) || (kernel.parameter > 4 && kernel.parameter < 8)) return;
  read(reg::kIfm2, kernel[reg::kIfm2Precision],
       {repeats(0) ? 1 : output.rows, repeats(1) ? 1 : output.columns,
        repeats(2) ? 1 : output.channels});
}

// An entry is as wide as an output, and there are 256 if a byte selects them. Other tables are
// taken to be as long as they can be.
int64_t table_bytes(const Operation& kernel) {
  constexpr int64_t kBytes = 0, kWords = 2, kForcedToInt8 = 3;
  const int64_t width = kernel[reg::kOfmPrecision] / 2 % 4;
  if (width == kBytes) return 256;
  if (width == kWords && kernel[reg::kActivation] / 4096 % 8 == kForcedToInt8) return 1024;
  return kLookupTableBytes;
}

}  // namespace

int64_t address_in(int64_t region, int64_t offset) {
  return ((region == kShramCode ? kShram : region) << kRegionShift) + offset;
}

int64_t region_at(int64_t address) { return address >> kRegionShift; }

std::string describe(int64_t address) {
  const int64_t region = region_at(address);
  return fmt::format("byte {} of {}", address - address_in(region, 0),
                     region == kShram ? "SHRAM" : fmt::format("region {}", region));
}

std::string describe(const Operation& operation) {
  return fmt::format("the {} at byte offset {}", name_of(operation.opcode), operation.offset);
}

Traffic traffic_of(const Operation& op, const Npu& npu) {
  Traffic traffic;
  if (op.is_copy()) {
    append(traffic.reads, address_in(op[reg::kSourceRegion], op[reg::kSource]), op[reg::kLength]);
    append(traffic.writes, address_in(op[reg::kTargetRegion], op[reg::kTarget]), op[reg::kLength]);
    return traffic;
  }
  const Box output{op[reg::kOfmHeight] + 1, op[reg::kOfmWidth] + 1, op[reg::kOfmDepth] + 1};
  const int64_t format = op[reg::kOfmPrecision];
  append_feature_map(traffic.writes, op, reg::kOfm, format >> 1, (format >> 6 & 1) != 0, output);
  append_inputs(traffic.reads, op, output);
  const int64_t function = op[reg::kActivation] % 32;
  const int64_t working_bytes = npu.shram_bytes - kLookupTableBytes;
  append(traffic.writes, address_in(kShram, 0), working_bytes);
  if (function >= 16 && function < 24) {
    const int64_t start = working_bytes + 256 * (function - 16);
    append(traffic.reads, address_in(kShram, start),
           std::min(table_bytes(op), npu.shram_bytes - start));
  } else if (npu.shram_bytes == 16 * 1024) {
    append(traffic.writes, address_in(kShram, working_bytes), kLookupTableBytes);
  }
  return traffic;
}

}  // namespace tenon::ethosu_reorder::proof
