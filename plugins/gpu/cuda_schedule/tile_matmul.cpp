// Finds the nests that multiply matrices, takes in the elementwise nests around them, and chooses
// their tiles: for tensor cores where the dtypes and the card allow it, and plain ones otherwise.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <tenon/draft/packing.hpp>
#include <tenon/draft/rounding.hpp>
#include "cuda_schedule/mappings.hpp"
#include "cuda_schedule/product_kernels.hpp"
#include "cuda_schedule/side_by_side.hpp"

namespace tenon::cuda_schedule {
namespace {

// With the most stages that are of use. Warps of 64 x 64 load the least for each mma.
constexpr std::array kTiles{Tile{128, 256, 64, 64, 4}, Tile{128, 128, 64, 64, 3},
                            Tile{64, 128, 32, 64, 4},  Tile{64, 64, 32, 32, 4},
                            Tile{128, 32, 32, 32, 4},  Tile{32, 32, 16, 16, 4},
                            Tile{16, 64, 16, 16, 4}};

// A guess: loading a line of a tile costs as much as computing so many of its elements.
constexpr double kLineCost = 32;
constexpr int64_t kRoomForEveryTile = int64_t{163} << 10;

// A larger tile leaves too few registers for the addresses of single elements.
constexpr int64_t kMostGatheredSums = int64_t{64} * 128;

// For fewer elements, a launch that copies them costs more than it gains.
constexpr int64_t kFewestToCopy = 1 << 16;

// The card, with what the options say in place of its own figures.
gpu::Card planned_card(const std::optional<gpu::Card>& named) {
  gpu::Card card = named.value_or(gpu::Card());
  // Whoever asks for a tile has a card in mind that holds it.
  if (!named && option("tile").text() != "auto") card.shared_bytes = kRoomForEveryTile;
  if (option("shared")) card.shared_bytes = option("shared").integer();
  if (option("multiprocessors")) card.multiprocessors = option("multiprocessors").integer();
  return card;
}

std::optional<Matmul> product_to_tile(const PerfectNest& nest, Host& host) {
  std::optional<Matmul> product = product_in(nest, host);
  return product && is_worth_tiling(*product, planned_card(host.card)) ? product : std::nullopt;
}

void explain_narrow_sum(const PerfectNest& nest, Host& host) {
  const std::optional<Matmul> product = product_in(nest, host);
  if (!product || (product->sum.dtype() != kFloat16 && product->sum.dtype() != kBFloat16)) return;
  remark(
      current_location(),
      fmt::format("this product is not tiled: it rounds each partial sum to {}, and tiles sum in "
                  "float32. Give it the out_dtype float32",
                  product->sum.dtype().name()));
}

// Copies a factor that does not lie in aligned vectors to rows that do, filled up with zeros.
Node packed(Factor& factor, const Matmul& product, Host& host) {
  const Node source = factor.index();
  Counters batch = product.batch;
  std::erase_if(batch, [&](const Counter& counter) { return !mentions(source, counter.var); });
  const int64_t vector = factor.vector();
  Counters all = batch;
  all.insert(all.end(), factor.lines.begin(), factor.lines.end());
  const auto [level, depth] = factor.depth.front();
  const Counter run{var("run", depth.dtype()), ceil_div(depth, vector)};
  const Counter within{var("within", depth.dtype()), integer(vector, depth.dtype())};
  Counters counters = all;
  const bool runs_across = stride_of(source, factor.lines.back().var, host.bounds) == 1;
  counters.insert(counters.end() - (runs_across ? 1 : 0), run);
  counters.push_back(within);

  const DType dtype = index_type(counters);
  const Node start = point_number(all, dtype) * cast(dtype, run.extent) * vector;
  const Buffer rows = buffer(fmt::format("{}_packed", factor.element.buffer().text()),
                             list({points_of(counters, dtype)}), factor.element.dtype());
  const Node k = run.var * vector + within.var;
  const Node value = factor.read({{level, k}}, 1, binary<Lt>(k, depth));
  const Node copy =
      map_points({counters, seq({store(rows, {start + cast(dtype, k)}, value)})}, host);
  factor.element = Load(load(rows, {start + cast(dtype, level)}));
  factor.depth = {{level, run.extent * vector}};
  return seq({allocate_buffer(rows), copy});
}

// Settles how the factor is read. Gives the statements that must come first, if any.
Node prepare(Factor& factor, const Matmul& product, Host& host) {
  if (factor.lies_along(factor.depth.back(), host)) return seq();
  // ldmatrix transposes only 16-bit elements.
  if (factor.element.dtype().bits == 16 && factor.lies_along(factor.lines.back(), host)) {
    factor.is_depth_major = false;
    return seq();
  }
  // A copy of all windows would be many times as large as their image.
  factor.is_gathered = factor.condition || factor.depth.size() > 1 ||
                       expected(factor.lines) * expected(factor.depth) < kFewestToCopy;
  if (factor.is_gathered) return seq();
  remark(
      factor.element.location(),
      fmt::format("'{}' is copied first: it is not known to lie in aligned runs of 16 bytes that "
                  "tensor cores can load",
                  factor.element.buffer().text()));
  return packed(factor, product, host);
}

bool fits(const Tile& tile, int64_t limit) {
  constexpr int64_t kSumBytes = 4;
  const std::vector<packing::PackItem> items{
      {tile.stages * tile.rows * tile.depth_bytes, kVectorBytes, {{0, 1}}},
      {tile.stages * tile.columns * tile.depth_bytes, kVectorBytes, {{0, 1}}},
      {tile.rows * (tile.columns + kSumPadding) * kSumBytes, kVectorBytes, {{1, 2}}}};
  return packing::pack(items, {.capacity = limit, .effort = 0}).height <= limit;
}

// The tile with which the busiest multiprocessor has the least to do.
Tile choose_tile(const Matmul& product, const gpu::Card& card) {
  const int64_t depth_bytes = expected(product.depth) * product.a.element.dtype().bytes();
  const std::string_view wanted = option("tile").text();
  const bool gathers = product.a.is_gathered || product.b.is_gathered;
  std::optional<Tile> best;
  double least = 0;
  for (Tile tile : kTiles) {
    if (wanted != "auto" && wanted != fmt::format("{}x{}", tile.rows, tile.columns)) continue;
    if (wanted == "auto" && gathers && tile.rows * tile.columns > kMostGatheredSums) continue;
    tile.depth_bytes = fitted(depth_bytes, kMmaDepthBytes, tile.depth_bytes);
    tile.stages = std::clamp<int64_t>(ceil_div(depth_bytes, tile.depth_bytes), 2, tile.stages);
    while (tile.stages > 2 && !fits(tile, card.shared_bytes)) --tile.stages;
    if (!fits(tile, card.shared_bytes)) continue;
    const int64_t blocks = blocks_of(product, tile.rows, tile.columns);
    const double cost = static_cast<double>(ceil_div(blocks, card.multiprocessors)) *
                        (static_cast<double>(tile.rows * tile.columns) +
                         kLineCost * static_cast<double>(tile.rows + tile.columns));
    if (best && cost >= least) continue;
    best = tile;
    least = cost;
  }
  if (best) return *best;
  throw Error(
      fmt::format("no tile of this product fits {} bytes of shared memory", card.shared_bytes));
}

// The larger tile loads half as much, so it is taken unless it leaves multiprocessors idle.
Node in_plain_tiles(const Matmul& product, const gpu::Card& card, Host& host) {
  constexpr int64_t kLarge = 64;
  constexpr int64_t kSmallThreads = 8;
  const bool is_large = blocks_of(product, kLarge, kLarge) >= card.multiprocessors &&
                        std::min(expected(product.a.lines), expected(product.b.lines)) > kLarge / 2;
  const auto side = [](const Factor& factor) {
    return fitted(expected(factor.lines), kSmallThreads, kLarge / 2);
  };
  const PlainTile tile = is_large ? PlainTile{kLarge, kLarge, 2 * kSmallThreads}
                                  : PlainTile{side(product.a), side(product.b), kSmallThreads};
  remark(current_location(),
         fmt::format("this product runs in tiles of {} x {}, without tensor cores: those take "
                     "16-bit floats or bytes, and sm_80 or later",
                     tile.rows, tile.columns));
  return plain_product_kernel(product, tile, host);
}

Node tiled(Matmul product, Host& host) {
  const gpu::Card card = planned_card(host.card);
  if (!uses_tensor_cores(product, card)) return in_plain_tiles(product, card, host);
  const Node first = seq({prepare(product.a, product, host), prepare(product.b, product, host)});
  const Tile tile = choose_tile(product, card);
  remark(current_location(),
         fmt::format("this product runs on tensor cores, in tiles of {} x {} with {} stages",
                     tile.rows, tile.columns, tile.stages));
  return seq({first, product_kernel(product, tile, host)});
}

// `for i: {for j: start; for k: for j: update}` is two nests, since i's iterations are independent.
Nodes distributed(Node statement, Host& host) {
  const PerfectNest nest = host.nest_of(statement);
  if (nest.counters.empty() || nest.body.size() < 2 ||
      !std::all_of(nest.body.begin(), nest.body.end(), [](Node each) { return each.is<For>(); })) {
    return {statement};
  }
  Nodes parts;
  bool has_product = false;
  for (const Node loop : nest.body) {
    parts.push_back(clone(PerfectNest{nest.counters, seq({loop})}.as_loops()[0]));
    has_product = has_product || product_to_tile(host.nest_of(parts.back()), host);
  }
  return has_product ? parts : Nodes{statement};
}

Node tile_statements(Host& host, std::span<const Node> given) {
  Nodes statements;
  for (const Node statement : given) {
    const At at(statement.location());
    for (const Node part : distributed(statement, host)) statements.push_back(part);
  }
  Nodes done;
  for (size_t next = 0; next < statements.size();) {
    const Node statement = statements[next++];
    const At at(statement.location());
    PerfectNest nest = host.nest_of(statement);
    std::optional<Matmul> product = product_to_tile(nest, host);
    if (!product) {
      explain_narrow_sum(nest, host);
      done.push_back(host.map_within_if_serial(statement, nest));
      continue;
    }
    const auto takes_in = [&](Node neighbour, bool is_before) {
      const PerfectNest other = host.nest_of(neighbour);
      if (!neighbour.is<For>() || has_loops(other.body) ||
          contains(neighbour, [](Node node) { return node.is<LaunchThread>(); }))
        return false;
      const std::optional<PerfectNest> both =
          is_before ? host.fused(other, nest) : host.fused(nest, other);
      if (!both || !product_to_tile(*both, host)) return false;
      nest = *both;
      return true;
    };
    while (!done.empty() && takes_in(done.back(), true)) done.pop_back();
    while (next < statements.size() && takes_in(statements[next], false)) ++next;
    product = product_to_tile(without_temporaries(nest, host), host);
    if (!product) throw std::logic_error("a product was lost with its temporaries");
    done.push_back(tiled(*product, host));
  }
  return side_by_side(seq(done), host);
}

}  // namespace

Node tile_matmul(Node module) {
  if (planned_card({}).multiprocessors < 1)
    throw Error({}, "the option 'multiprocessors' must be at least 1");
  return Host(module, tile_statements).map();
}

}  // namespace tenon::cuda_schedule
