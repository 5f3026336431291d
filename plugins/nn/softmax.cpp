// The loop nests of softmax. They are scalar on every target: rows are usually a few classes long.
#include <limits>

#include "epilogue.hpp"
#include "lowering.hpp"
#include "tiles.hpp"

namespace nn {
namespace {

using namespace tenon;

constexpr int32_t kAlmostOne = std::numeric_limits<int32_t>::max();

// By distance below the row's maximum, up to the first that counts as nothing.
std::vector<int32_t> exponentials(const Softmax& softmax) {
  std::vector<int32_t> table;
  for (int32_t distance = 0; distance <= std::min(softmax.radius, 255); ++distance) {
    table.push_back(exp_of_negative(rescale(-distance, softmax.multiplier)));
  }
  table.push_back(0);
  return table;
}

Node fraction_product(Node a, Node b) { return tile::rescale(a, b, integer(0)); }

// 1 / (2 * half) for half in [0.5, 1), by Newton's method. Both have 31 fraction bits.
Node reciprocal(Nest& nest, Node half) {
  const Local estimate =
      nest.local("estimate", fraction_product(half, integer(kNewtonSlope)) + kNewtonIntercept);
  nest.loop("step", kNewtonSteps, [&](Node /*step*/) {
    const Node error =
        nest.bind("error", integer(kNewtonOne) - fraction_product(half, estimate.get()));
    nest.add(estimate.set(estimate.get() + fraction_product(estimate.get(), error) * 4));
  });
  const Node doubled = binary<Min>(cast(kInt64, estimate.get()) * 2, kAlmostOne);
  return nest.bind("inverse", cast(kInt32, doubled));
}

struct Row {
  Buffer input;
  Buffer output;
  Node index;
  Node largest;
};

void normalize_floats(const Softmax& softmax, Nest& nest, const Row& row) {
  const Local sum = nest.local("sum", real(0));
  nest.loop("c", softmax.depth, [&](Node c) {
    const Node exponent = (load(row.input, {row.index, c}) - row.largest) * real(softmax.beta);
    const Node power = nest.bind("power", make(Exp::kKind, {exponent}));
    nest.add(store(row.output, {row.index, c}, power));
    nest.add(sum.set(sum.get() + power));
  });
  nest.loop("c", softmax.depth, [&](Node c) {
    const Node share = binary<Div>(load(row.output, {row.index, c}), sum.get());
    nest.add(store(row.output, {row.index, c}, share));
  });
}

void normalize_bytes(const Softmax& softmax, Nest& nest, const Row& row) {
  const Buffer table = nest.constant("exponentials", kInt32, exponentials(softmax));
  const auto power = [&](Node c) {
    const Node distance = cast(kInt32, row.largest) - cast(kInt32, load(row.input, {row.index, c}));
    return nest.bind("power", load(table, {binary<Min>(distance, table.shape()[0] - 1)}));
  };
  const Local sum = nest.local("sum", integer(0, kInt64));
  nest.loop("c", softmax.depth, [&](Node c) {
    nest.add(sum.set(sum.get() + binary<ShiftRight>(cast(kInt64, power(c)) + (1 << 11), 12)));
  });
  const Node total = nest.bind("total", cast(kInt32, binary<Min>(sum.get(), kAlmostOne)));
  // The largest element alone adds 2^19. Stating the bounds spares the shifts a check.
  const Node zeros = nest.bind("zeros", binary<Min>(binary<Max>(make(Clz::kKind, {total}), 1), 12));
  const Node inverse = reciprocal(nest, nest.bind("half", binary<ShiftLeft>(total, zeros - 1)));
  // A shift past 31 leaves nothing of any share.
  const Node shift = nest.bind("shift", binary<Min>(integer(35) - zeros, 31));
  const Node factor =
      nest.bind("factor", make(Select::kKind, {binary<Lt>(zeros, 4), integer(0), inverse}));
  nest.loop("c", softmax.depth, [&](Node c) {
    const Node share = nest.bind("share", tile::rescale(power(c), factor, shift));
    nest.add(store(row.output, {row.index, c}, finished(share, {-128, -128, 127})));
  });
}

}  // namespace

void lower(const Softmax& softmax, Kernel& kernel) {
  Nest& nest = kernel.nest;
  const Buffer input = nest.view(kernel.inputs[0], {softmax.rows, softmax.depth});
  const Buffer output = nest.view(kernel.output, {softmax.rows, softmax.depth});
  nest.loop("row", softmax.rows, [&](Node index) {
    const Local largest = nest.local("largest", load(input, {index, integer(0)}));
    nest.loop("c", integer(1), integer(softmax.depth), [&](Node c) {
      nest.add(largest.set(binary<Max>(largest.get(), load(input, {index, c}))));
    });
    const auto normalize = softmax.dtype.is_float() ? normalize_floats : normalize_bytes;
    normalize(softmax, nest, {input, output, index, largest.get()});
  });
}

}  // namespace nn
