// Works from a decoded stream alone, and finds addresses the slow way: pixel by pixel.
#include <fmt/core.h>

#include <deque>

#include "ethosu_reorder/proof/proof.hpp"

namespace tenon::ethosu::proof {
namespace {

// Regions are laid end to end, far apart, in one address space.
constexpr int kRegionShift = 50;

int64_t address_in(int64_t region, int64_t offset) {
  return ((region == kShramCode ? kShram : region) << kRegionShift) + offset;
}

std::string describe(int64_t address) {
  const int64_t region = address >> kRegionShift;
  return fmt::format("byte {} of {}", address - address_in(region, 0),
                     region == kShram ? "SHRAM" : fmt::format("region {}", region));
}

std::string describe(const Operation& operation) {
  return fmt::format("the {} at byte offset {}", name_of(operation.opcode), operation.offset);
}

// Address and length, in the order in which the operation takes them.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

void append(Runs& runs, int64_t address, int64_t length) {
  if (length == 0) return;
  if (!runs.empty() && runs.back().first + runs.back().second == address) {
    runs.back().second += length;
  } else {
    runs.emplace_back(address, length);
  }
}

struct Traffic {
  Runs reads;
  Runs writes;
};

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
    append(traffic.reads, address_in(kShram, working_bytes), kLookupTableBytes);
  } else if (npu.shram_bytes == 16 * 1024) {
    append(traffic.writes, address_in(kShram, working_bytes), kLookupTableBytes);
  }
  return traffic;
}

// A copy has one run each way, so trying every pair is cheap.
std::optional<int64_t> shared_byte(const Runs& some, const Runs& others) {
  for (const auto& [a, a_length] : some) {
    for (const auto& [b, b_length] : others) {
      if (std::max(a, b) < std::min(a + a_length, b + b_length)) return std::max(a, b);
    }
  }
  return std::nullopt;
}

// What each byte holds. A tag is a source, 0 for what was there at the start or a kernel's number,
// and the address at which that source had the byte.
class Memory {
 public:
  struct Piece {
    int64_t source, origin, length;
    friend bool operator==(const Piece&, const Piece&) = default;
  };
  using Contents = std::vector<Piece>;

  [[nodiscard]] Contents read(const Runs& runs) const {
    Contents contents;
    for (auto [address, length] : runs) {
      for (auto next = starts_.upper_bound(address); length > 0; ++next) {
        const auto [source, shift] = std::prev(next)->second;
        const int64_t part =
            next == starts_.end() ? length : std::min(length, next->first - address);
        if (contents.empty() || contents.back().source != source ||
            contents.back().origin + contents.back().length != address + shift) {
          contents.push_back({source, address + shift, 0});
        }
        contents.back().length += part;
        address += part;
        length -= part;
      }
    }
    return contents;
  }

  void write(int64_t address, const Piece& piece) {
    const int64_t end = address + piece.length;
    const Tag behind = std::prev(starts_.upper_bound(end))->second;
    starts_.erase(starts_.lower_bound(address), starts_.upper_bound(end));
    starts_[address] = {piece.source, piece.origin - address};
    starts_[end] = behind;
  }

 private:
  using Tag = std::pair<int64_t, int64_t>;  // the source, and the origin less the address
  std::map<int64_t, Tag> starts_{{0, {0, 0}}};
};

class Replay {
 public:
  explicit Replay(const Stream& stream) : stream_(stream) {}

  Memory memory;
  Memory::Contents seen;  // by the latest kernel

  // Runs up to and including the next kernel; null at the end.
  const Operation* next_kernel() {
    while (position_ < stream_.operations.size()) {
      const Operation& operation = stream_.operations[position_++];
      const Traffic traffic = traffic_of(operation, stream_.npu);
      seen = memory.read(traffic.reads);
      if (!operation.is_copy()) {
        ++kernels_;
        for (const auto& [at, length] : traffic.writes) memory.write(at, {kernels_, at, length});
        return &operation;
      }
      int64_t address = traffic.writes.at(0).first;
      for (const Memory::Piece& piece : seen) {
        memory.write(std::exchange(address, address + piece.length), piece);
      }
    }
    return nullptr;
  }

 private:
  const Stream& stream_;
  size_t position_ = 0;
  int64_t kernels_ = 0;
};

auto settings_of(Operation kernel) {
  for (const Register base : reg::kWeightBases) kernel.registers.erase(base);
  return std::tuple(kernel.opcode, kernel.parameter, kernel.registers);
}

}  // namespace

Fault find_hazard(const Stream& stream) {
  using Jobs = std::deque<std::pair<const Operation*, Traffic>>;
  Jobs copies;
  Jobs kernels;
  const auto finish_all_but = [](Jobs& jobs, std::optional<int> count) {
    while (count && std::ssize(jobs) > *count) jobs.pop_front();
  };
  for (const Operation& operation : stream.operations) {
    finish_all_but(copies, operation.copy_wait);
    finish_all_but(kernels, operation.kernel_wait);
    Traffic own = traffic_of(operation, stream.npu);
    for (const auto& [earlier, theirs] : operation.is_copy() ? kernels : copies) {
      std::optional<int64_t> byte = shared_byte(own.reads, theirs.writes);
      if (!byte) byte = shared_byte(own.writes, theirs.reads);
      if (!byte) byte = shared_byte(own.writes, theirs.writes);
      if (!byte) continue;
      return fmt::format("hazard: {} may start before {} has ended, and they share {}",
                         describe(operation), describe(*earlier), describe(*byte));
    }
    (operation.is_copy() ? copies : kernels).emplace_back(&operation, std::move(own));
    finish_all_but(copies, stream.npu.is_u65 ? 2 : 1);
    finish_all_but(kernels, 2);
  }
  return std::nullopt;
}

Fault find_changed_origin(const NpuOperator& before, const NpuOperator& after) {
  if (before.stream.header != after.stream.header) return "the streams' headers differ";
  Replay original(before.stream);
  Replay rewritten(after.stream);
  while (true) {
    const Operation* expected = original.next_kernel();
    const Operation* found = rewritten.next_kernel();
    if ((expected == nullptr) != (found == nullptr)) return "the numbers of kernels differ";
    if (found == nullptr) break;
    if (settings_of(*expected) != settings_of(*found))
      return describe(*found) + " has other settings than in the original";
    if (original.seen != rewritten.seen)
      return describe(*found) + " reads bytes of another origin than in the original";
  }
  for (const auto [begin, end] : before.live_out) {
    const Runs tensor{{address_in(1, begin), end - begin}};
    if (original.memory.read(tensor) == rewritten.memory.read(tensor)) continue;
    return fmt::format("the tensor at {} ends with bytes of another origin than in the original",
                       describe(tensor[0].first));
  }
  return std::nullopt;
}

}  // namespace tenon::ethosu::proof
