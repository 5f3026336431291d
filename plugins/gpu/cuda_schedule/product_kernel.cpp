// The tiled kernel for tensor cores, in its plainest form: each step of the main loop fills a tile
// of each factor, then multiplies them.
#include "cuda_schedule/product_kernels.hpp"

namespace tenon::cuda_schedule {
namespace {

// Blocks walk down so many tiles before they move right, so that those that run together share
// rows and columns in the L2 cache.
constexpr int64_t kBandTiles = 8;

// A factor, as one block sees it.
struct Side {
  FactorTile tile;
  Node first;       // the block's first line
  Node warp_first;  // within the tile
};

class ProductKernel {
 public:
  ProductKernel(const Matmul& product, const Tile& tile, Host& host)
      : product_(product),
        tile_(tile),
        host_(host),
        warps_across_(tile.columns / tile.warp_columns),
        threads_(tile.rows / tile.warp_rows * warps_across_ * gpu::kWarpSize),
        tile_depth_(tile.depth_bytes / product.a.element.dtype().bytes()),
        sums_(local_buffer("sums", tile.warp_rows * tile.warp_columns / gpu::kWarpSize,
                           product.sum.dtype())),
        dtype_(product.position_type()) {}

  Node build() {
    const Node down = ceil_div(points_of(product_.a.lines, dtype_), tile_.rows);
    const Node across = ceil_div(points_of(product_.b.lines, dtype_), tile_.columns);
    const Node block = var("block", dtype_);
    const Node blocks = down * across * points_of(product_.batch, dtype_);
    host_.bounds.bind_counter(block, integer(0, dtype_), blocks);
    host_.bounds.bind_counter(thread_, integer(0), integer(threads_));
    const auto [row, column] = place(block, down, across);
    lane_ = bind("lane", modulo(thread_, gpu::kWarpSize));
    const Node warp = quotient(thread_, gpu::kWarpSize);
    const Side a{FactorTile("a", product_.a, tile_.rows, tile_depth_), row * tile_.rows,
                 bind("warp_row", quotient(warp, warps_across_)) * tile_.warp_rows};
    const Side b{FactorTile("b", product_.b, tile_.columns, tile_depth_), column * tile_.columns,
                 bind("warp_column", modulo(warp, warps_across_)) * tile_.warp_columns};
    code_.add(allocate_buffer(sums_));
    code_.unrolled("slot", sums_.shape()[0].integer(),
                   [&](Node slot) { code_.add(store(sums_, {slot}, integer(0, sums_.dtype()))); });
    main_loop(a, b);
    epilogue(a, b);
    return launch(block, blocks, "blockIdx.x",
                  launch(thread_, integer(threads_), "threadIdx.x", code_.finish()));
  }

 private:
  Node bind(std::string_view name, Node value) {
    const Node bound = code_.bind(name, value);
    if (bound != value) host_.bounds.enter(let(bound, value));
    return bound;
  }

  static Node positive(Node count) { return binary<Max>(count, 1); }

  // The block's row and column, in tiles.
  std::pair<Node, Node> place(Node block, Node down, Node across) {
    const Node tiles = positive(down * across);
    batch_ = values_at(product_.batch, bind("batch", binary<FloorDiv>(block, tiles)));
    const Node number = binary<FloorMod>(block, tiles);
    const Node band = positive(across * kBandTiles);
    const Node top = bind("band", binary<FloorDiv>(number, band)) * kBandTiles;
    const Node height = bind("height", positive(binary<Min>(down - top, kBandTiles)));
    const Node within = binary<FloorMod>(number, band);
    return {bind("tile_row", top + binary<FloorMod>(within, height)),
            bind("tile_column", binary<FloorDiv>(within, height))};
  }

  [[nodiscard]] Node first_sum(Node row, Node column) const {
    return (row * (tile_.warp_columns / kMmaColumns) + column) * kFragmentWords;
  }

  void multiply(const Side& a, const Side& b, Node slice) {
    using enum FactorTile::Role;
    const Buffer left =
        a.tile.load_fragments(code_, kLeft, a.warp_first, tile_.warp_rows, slice, lane_);
    const Buffer right =
        b.tile.load_fragments(code_, kRight, b.warp_first, tile_.warp_columns, slice, lane_);
    for_each_mma([&](Node row, Node column) {
      code_.add(mma_of({left, row * kFragmentWords, a.tile.dtype()},
                       {right, column * (kFragmentWords / 2), b.tile.dtype()},
                       {sums_, first_sum(row, column), sums_.dtype()}));
    });
  }

  void for_each_mma(const std::function<void(Node, Node)>& body) {
    code_.unrolled("i", tile_.warp_rows / kMmaRows, [&](Node row) {
      code_.unrolled("j", tile_.warp_columns / kMmaColumns,
                     [&](Node column) { body(row, column); });
    });
  }

  void main_loop(const Side& a, const Side& b) {
    const Node step = var("step");
    const Node steps = cast(kInt32, ceil_div(points_of(product_.depth, dtype_), tile_depth_));
    const Node level = cast(dtype_, step) * tile_depth_;
    const Node body = code_.statements_of([&] {
      for (const Side* side : {&a, &b}) code_.add(side->tile.allocation());
      for (const Side* side : {&a, &b})
        side->tile.fill(code_, {batch_, side->first, level}, {thread_, threads_});
      code_.unrolled("slice", tile_.depth_bytes / kMmaDepthBytes,
                     [&](Node slice) { multiply(a, b, slice); });
    });
    code_.add(for_loop(step, integer(0), steps, body)
                  .with_attr("annotations", map({{hints::kStages, integer(tile_.stages)}})));
  }

  void spill_sums(const Side& a, const Side& b, Buffer to, int64_t row_length) {
    for_each_mma([&](Node i, Node j) {
      code_.unrolled("half", 2, [&](Node half) {
        const Node row =
            a.warp_first + i * kMmaRows + half * kHalfRows + quotient(lane_, kRowLanes);
        const Node column = b.warp_first + j * kMmaColumns + modulo(lane_, kRowLanes) * 2;
        const Node pair = builder::load_lanes(sums_, first_sum(i, j) + half * 2, 2);
        code_.add(builder::store_lanes(to, row * row_length + column, pair));
      });
    });
  }

  // Through shared memory, so that a warp then writes whole rows.
  void epilogue(const Side& a, const Side& b) {
    const int64_t row_length = tile_.columns + kSumPadding;
    const Buffer totals =
        buffer("sum_tile", integer_list({tile_.rows * row_length}), sums_.dtype(), "shared.dyn");
    const Counters& columns = product_.b.lines;
    auto lanes = static_cast<int>(kVectorBytes / sums_.dtype().bytes());
    while (columns.back().extent.constant().value_or(1) % lanes != 0) lanes /= 2;
    const int64_t runs = tile_.columns / lanes;
    const int64_t passes = tile_.rows * runs / threads_;
    code_.add(allocate_buffer(totals));
    spill_sums(a, b, totals, row_length);
    code_.loop("pass", passes, [&](Node pass) {
      if (pass.is<Var>()) host_.bounds.bind_counter(pass, integer(0), integer(passes));
      const Node lane = var("element");
      const Node row = quotient(pass * threads_ + thread_, runs);
      const Node run = modulo(pass * threads_ + thread_, runs);
      const Node line = a.first + cast(dtype_, row);
      const Node column = b.first + cast(dtype_, run * lanes);

      Substitution values = values_at(product_.a.lines, line);
      values.merge(values_at(columns, quotient(column, lanes), lanes, lane));
      values.insert(batch_.begin(), batch_.end());
      const Node total = let(product_.sum, load(totals, {row * row_length + run * lanes + lane}));
      const Node each = seq({total, substitute(product_.epilogue, values)});
      const Node is_inside =
          and_within(and_within({}, line, points_of(product_.a.lines, dtype_), tile_.rows), column,
                     points_of(columns, dtype_), tile_.columns);
      code_.branch(is_inside, [&] { code_.add(in_vectors(each, lane, lanes, host_)); });
    });
  }

  const Matmul& product_;
  Tile tile_;
  Host& host_;
  int64_t warps_across_;
  int64_t threads_;
  int64_t tile_depth_;
  Buffer sums_;
  DType dtype_;  // of positions in the whole product
  Node thread_ = var("thread");
  Node lane_;
  Substitution batch_;
  builder::Nest code_;
};

}  // namespace

Node product_kernel(const Matmul& product, const Tile& tile, Host& host) {
  const analysis::Bounds::Scope scope(host.bounds);
  return ProductKernel(product, tile, host).build();
}

}  // namespace tenon::cuda_schedule
