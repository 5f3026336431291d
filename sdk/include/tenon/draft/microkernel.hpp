// The tile intrinsics of Cortex-M. Such a core has too few registers for a C compiler to keep a
// tile in them, so one intrinsic is a whole inner loop.
#pragma once

#include "nn/nests/nest.hpp"

namespace tenon::nn::tile {

// `tile.convolve(to, from, table)`: all the output channels of one pixel or two.
//
// The table has, for each block of channels: biases; weights; left shifts, if `any_ratio`;
// mantissas; right shifts. Their order and encoding are those that the core's instructions take.
struct Microkernel {
  static constexpr int64_t kMostTaps = 64;
  // What the immediate offsets of the DSP's loads and stores reach, in bytes.
  static constexpr int64_t kLargestInputPitch = 1020;
  static constexpr int64_t kLargestOutputPitch = 4094;

  Core core = Core::kDsp;
  DType input = tenon::kInt8;  // or, for the DSP's dense layers, int16 that is aligned to 4
  int64_t channels = 1;

  // Dense: every channel takes `terms` consecutive inputs. Depthwise: there are `terms` taps, and
  // channel c takes the inputs at taps[i] + c.
  int64_t terms = 1;
  std::vector<int64_t> taps;

  int64_t pixels = 1;
  int64_t input_pitch = 0;  // in elements, from the first pixel to the second
  int64_t output_pitch = 0;

  // Two channels' weights are one int16, 256 * second + first, which is multiplied as it is. That
  // spares its unpacking, and leaves the second channel's sum 24 bits.
  bool paired = false;
  bool any_ratio = false;  // else all are below 1/2, and so shift right by at least 1
  Finish finish;

  // Throws unless the node is well formed.
  static Microkernel of(Node node);
  [[nodiscard]] Node call(Node to, Node from, Node table) const;

  [[nodiscard]] bool is_depthwise() const { return !taps.empty(); }
  [[nodiscard]] int64_t block() const;  // channels
  [[nodiscard]] int64_t block_words() const;
};

// One output channel. Its bias has the input's zero point folded in.
struct Filter {
  std::vector<int8_t> weights;
  int32_t bias = 0;
  Multiplier multiplier;  // not of zero

  // How far the sum can lie from the bias.
  [[nodiscard]] int64_t reach() const;
};

bool can_pair(const Filter& first, const Filter& second);

// Adds the blocks that hold these channels.
void pack(const Microkernel& kernel, std::span<const Filter> filters, std::vector<int32_t>& table);

// `tile.copy(to, from)`: `count` int8, to int8 or int16 elsewhere.
struct Copy {
  int64_t count = 0;
  bool widens = false;

  static Copy of(Node node);
};

Node copy(Node to, Node from, int64_t count);

Node expand_convolve(Node node);
Node expand_copy(Node node);

}  // namespace tenon::nn::tile
