// A tiled product without tensor cores. Each step of the main loop brings a slice of each factor to
// shared memory, and each thread adds it to a rectangle of sums in its registers. A thread's lines
// are spread over the tile, so that neighbouring threads read neighbouring banks and write
// neighbours.
#include <fmt/core.h>

#include "cuda_schedule/product_kernels.hpp"

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kSliceDepth = 16;

// A warp that copies along the depth writes two lines at 16 depths, which this spreads over all
// banks.
constexpr int64_t kSlicePadding = 2;

class PlainProductKernel {
 public:
  PlainProductKernel(const Matmul& product, const PlainTile& tile, Host& host)
      : product_(product),
        tile_(tile),
        host_(host),
        threads_(tile.threads_across * tile.threads_across),
        dtype_(product.position_type()),
        sums_(local_buffer("sums", tile.rows * tile.columns / threads_, product.sum.dtype())) {}

  Node build() {
    const Counter batch{var("batch", dtype_), points_of(product_.batch, dtype_)};
    const Counter down{var("down", dtype_),
                       ceil_div(points_of(product_.a.lines, dtype_), tile_.rows)};
    const Counter across{var("across", dtype_),
                         ceil_div(points_of(product_.b.lines, dtype_), tile_.columns)};
    const Node block = var("block", dtype_);
    const Node blocks = points_of({batch, down, across}, dtype_);
    const Substitution place = values_at({batch, down, across}, block);
    batch_ = values_at(product_.batch, code_.bind("batch", place.at(batch.var)));
    const Operand a = operand("a", product_.a, tile_.rows, place.at(down.var),
                              quotient(thread_, tile_.threads_across));
    const Operand b = operand("b", product_.b, tile_.columns, place.at(across.var),
                              modulo(thread_, tile_.threads_across));

    code_.add(allocate_buffer(sums_));
    for_each_sum([&](Node /*i*/, Node /*j*/, Node slot) {
      code_.add(store(sums_, {slot}, integer(0, sums_.dtype())));
    });
    const Node steps = ceil_div(points_of(product_.depth, dtype_), kSliceDepth);
    code_.loop("step", steps, [&](Node step) {
      fill(a, step);
      fill(b, step);
      code_.unrolled("k", kSliceDepth, [&](Node k) { multiply(a, b, k); });
    });
    for_each_sum([&](Node i, Node j, Node slot) { finish(a, b, i, j, slot); });
    return launch(block, blocks, "blockIdx.x",
                  launch(thread_, integer(threads_), "threadIdx.x", code_.finish()));
  }

 private:
  // A factor, as one thread sees it.
  struct Operand {
    const Factor& factor;
    int64_t lines;  // of the block
    bool lies_along_depth;
    int64_t pitch;
    Node first;      // the block's first line
    Node own_first;  // the thread's, within the slice
    Buffer slice;    // [depth][line]
  };

  Operand operand(std::string_view name, const Factor& factor, int64_t lines, Node tile,
                  Node own_first) {
    const bool is_along = stride_of(factor.index(), factor.depth.back().var, host_.bounds) == 1;
    const int64_t pitch = lines + (is_along ? kSlicePadding : 0);
    const Buffer slice = buffer(fmt::format("{}_slice", name), integer_list({kSliceDepth * pitch}),
                                sums_.dtype(), "shared.dyn");
    code_.add(allocate_buffer(slice));
    const Node first = code_.bind(fmt::format("{}_first", name), tile * lines);
    return {factor, lines, is_along, pitch, first, own_first, slice};
  }

  [[nodiscard]] Node own_line(const Operand& of, Node number) const {
    return of.own_first + number * tile_.threads_across;
  }

  [[nodiscard]] Node and_has_line(Node condition, const Operand& of, Node line) const {
    return and_within(condition, line, points_of(of.factor.lines, dtype_), of.lines);
  }

  void for_each_sum(const std::function<void(Node, Node, Node)>& body) {
    const int64_t columns = tile_.columns / tile_.threads_across;
    code_.unrolled("i", tile_.rows / tile_.threads_across, [&](Node i) {
      code_.unrolled("j", columns, [&](Node j) { body(i, j, i * columns + j); });
    });
  }

  // Neighbouring threads read neighbours in global memory.
  void fill(const Operand& to, Node step) {
    const TileOrigin origin{batch_, to.first, cast(dtype_, step) * kSliceDepth};
    const int64_t run = to.lies_along_depth ? kSliceDepth : to.lines;
    code_.unrolled("pass", to.lines * kSliceDepth / threads_, [&](Node pass) {
      const Node slow = pass * (threads_ / run) + quotient(thread_, run);
      const Node fast = modulo(thread_, run);
      const Node line = to.lies_along_depth ? slow : fast;
      const Node level = to.lies_along_depth ? fast : slow;
      const Node value = element_at(to.factor, origin, line, level, to.lines, kSliceDepth);
      code_.add(store(to.slice, {level * to.pitch + line}, cast(sums_.dtype(), value)));
    });
  }

  Buffer in_registers(const Operand& from, Node k) {
    const int64_t count = from.lines / tile_.threads_across;
    const Buffer values = code_.local_array("factors", count, sums_.dtype());
    code_.unrolled("line", count, [&](Node line) {
      code_.add(store(values, {line}, load(from.slice, {k * from.pitch + own_line(from, line)})));
    });
    return values;
  }

  void multiply(const Operand& a, const Operand& b, Node k) {
    const Buffer left = in_registers(a, k);
    const Buffer right = in_registers(b, k);
    for_each_sum([&](Node i, Node j, Node slot) {
      code_.add(store(sums_, {slot}, load(sums_, {slot}) + load(left, {i}) * load(right, {j})));
    });
  }

  void finish(const Operand& a, const Operand& b, Node i, Node j, Node slot) {
    const Node row = a.first + cast(dtype_, own_line(a, i));
    const Node column = b.first + cast(dtype_, own_line(b, j));
    Substitution values = values_at(product_.a.lines, row);
    values.merge(values_at(product_.b.lines, column));
    values.insert(batch_.begin(), batch_.end());
    code_.branch(and_has_line(and_has_line({}, a, row), b, column), [&] {
      code_.add(let(product_.sum, load(sums_, {slot})));
      code_.add(substitute(product_.epilogue, values));
    });
  }

  const Matmul& product_;
  PlainTile tile_;
  Host& host_;
  int64_t threads_;
  DType dtype_;
  Buffer sums_;
  Node thread_ = var("thread");
  Substitution batch_;
  builder::Nest code_;
};

}  // namespace

Node plain_product_kernel(const Matmul& product, const PlainTile& tile, Host& host) {
  return PlainProductKernel(product, tile, host).build();
}

}  // namespace tenon::cuda_schedule
