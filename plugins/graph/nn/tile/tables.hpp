// The table that a microkernel reads: packing it, and the expansion that says what it means.
#pragma once

#include <tenon/draft/microkernel.hpp>

#include "nn/nests/nest.hpp"

namespace tenon::nn::tile {

using microkernel::Microkernel;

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

Node copy(Node to, Node from, int64_t count);

Node expand_convolve(Node node);
Node expand_copy(Node node);

}  // namespace tenon::nn::tile
