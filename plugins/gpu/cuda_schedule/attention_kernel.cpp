// Attention in one kernel. A warp has 16 queries, and walks the keys a tile at a time. It keeps the
// largest score so far, and scales its sums down when that grows. Scores and sums lie in registers
// as tensor cores want them, whether or not those do the two products.
#include <fmt/core.h>

#include <array>
#include <cmath>
#include <tenon/draft/rounding.hpp>

#include "cuda_schedule/attention.hpp"

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kKeyStages = 2;
constexpr int64_t kMostAttentionWarps = 4;

struct AttentionTile {
  int64_t warps;
  int64_t keys;
  bool has_tensor_cores;
};

// From the lane of the same row that `kind` picks by this number.
Node from_row_lane(std::string_view kind, Node value, Node number) {
  return make(find_kind(kind), {integer(UINT32_MAX, kUInt32), value, number, integer(kRowLanes),
                                integer(gpu::kWarpSize)});
}

class AttentionKernel {
 public:
  AttentionKernel(const Attention& attention, const AttentionTile& tile)
      : scoring_(attention.scores),
        weighing_(attention.results),
        last_largest_(attention.largest),
        total_(attention.total),
        tile_(tile),
        dtype_(scoring_.position_type()),
        rows_(tile.warps * kMmaRows),
        depth_(round_up(expected(scoring_.depth), kMmaRows)),
        width_(round_up(expected(weighing_.b.lines), kMmaRows)),
        // One vector of padding spreads eight rows over all banks.
        queries_("query", scoring_.a, rows_, depth_, scoring_.a.vector()),
        keys_("key", scoring_.b, tile.keys, depth_, scoring_.b.vector()),
        values_("value", weighing_.b, width_, tile.keys, weighing_.b.vector()),
        query_count_(points_of(scoring_.a.lines, dtype_)),
        key_count_(points_of(scoring_.b.lines, dtype_)) {}

  [[nodiscard]] int64_t shared_bytes() const {
    return queries_.bytes() + kKeyStages * (keys_.bytes() + values_.bytes());
  }

  Node build() {
    const Counter batch{var("batch", dtype_), points_of(scoring_.batch, dtype_)};
    const Counter down{var("down", dtype_), ceil_div(query_count_, rows_)};
    const Node block = var("block", dtype_);
    const Substitution place = values_at({batch, down}, block);
    batch_ = values_at(scoring_.batch, code_.bind("batch", place.at(batch.var)));
    first_query_ = code_.bind("first_query", place.at(down.var) * rows_);
    lane_ = code_.bind("lane", modulo(thread_, gpu::kWarpSize));
    warp_first_ = code_.bind("warp", quotient(thread_, gpu::kWarpSize)) * kMmaRows;

    code_.add(queries_.allocation());
    queries_.fill(code_, {batch_, first_query_, integer(0, dtype_)}, threads());
    sums_ = filled("sums", width_ / 2, 0);
    largest_ = filled("largest", 2, -HUGE_VAL);
    totals_ = filled("totals", 2, 0);
    const Node step = var("step");
    const Node body = code_.statements_of([&] { take_keys(cast(dtype_, step) * tile_.keys); });
    code_.add(for_loop(step, integer(0), cast(kInt32, ceil_div(key_count_, tile_.keys)), body)
                  .with_attr("annotations", map({{hints::kStages, integer(kKeyStages)}})));
    code_.unrolled("half", 2, [&](Node half) { finish_row(half); });
    return launch(block, points_of({batch, down}, dtype_), "blockIdx.x",
                  launch(thread_, integer(threads().count), "threadIdx.x", code_.finish()));
  }

 private:
  [[nodiscard]] BlockThreads threads() const { return {thread_, tile_.warps * gpu::kWarpSize}; }

  Buffer filled(std::string_view name, int64_t count, double value) {
    const Buffer array = code_.local_array(name, count, kFloat32);
    code_.unrolled("slot", count, [&](Node slot) { set(array, slot, real(value, kFloat32)); });
    return array;
  }

  void set(Buffer array, Node slot, Node value) { code_.add(store(array, {slot}, value)); }
  static Node get(Buffer array, Node slot) { return load(array, {slot}); }

  // Within the block's queries. A lane has a share of two rows.
  [[nodiscard]] Node own_row(Node half) const {
    return warp_first_ + half * kHalfRows + quotient(lane_, kRowLanes);
  }

  // Calls `body(register, column)` for the lane's share of one of its rows.
  void for_each_column(int64_t columns, Node half, const std::function<void(Node, Node)>& body) {
    code_.unrolled("piece", columns / kMmaColumns, [&](Node piece) {
      code_.unrolled("pair", 2, [&](Node pair) {
        body(piece * kFragmentWords + half * 2 + pair,
             piece * kMmaColumns + modulo(lane_, kRowLanes) * 2 + pair);
      });
    });
  }

  void take_keys(Node first_key) {
    const Node zero = integer(0, dtype_);
    code_.add(seq({keys_.allocation(), values_.allocation()}));
    keys_.fill(code_, {batch_, first_key, zero}, threads());
    values_.fill(code_, {batch_, zero, first_key}, threads());
    scores_ = filled("scores", tile_.keys / 2, 0);
    tile_.has_tensor_cores ? score_on_tensor_cores() : score_plainly();
    code_.unrolled("half", 2, [&](Node half) {
      finish_scores(half, first_key);
      turn_into_weights(half);
    });
    tile_.has_tensor_cores ? weigh_on_tensor_cores() : weigh_plainly();
  }

  // Adds one slice of the depth to so many columns of sums.
  void multiply_slice(const Registers& left, const FactorTile& right, int64_t columns, Node slice,
                      Buffer sums) {
    const Buffer fragments =
        right.load_fragments(code_, FactorTile::Role::kRight, integer(0), columns, slice, lane_);
    code_.unrolled("piece", columns / kMmaColumns, [&](Node piece) {
      code_.add(mma_of(left, {fragments, piece * (kFragmentWords / 2), right.dtype()},
                       {sums, piece * kFragmentWords, kFloat32}));
    });
  }

  void score_on_tensor_cores() {
    code_.unrolled("slice", depth_ / kMmaRows, [&](Node slice) {
      const Buffer fragments = queries_.load_fragments(code_, FactorTile::Role::kLeft, warp_first_,
                                                       kMmaRows, slice, lane_);
      multiply_slice({fragments, integer(0), queries_.dtype()}, keys_, tile_.keys, slice, scores_);
    });
  }

  // Two pieces of sums lie in the registers just as one slice of a left factor does.
  void weigh_on_tensor_cores() {
    constexpr int64_t kShare = 2 * kFragmentWords;
    code_.unrolled("slice", tile_.keys / kMmaRows, [&](Node slice) {
      const Buffer weights = code_.local_array("weights", kShare, values_.dtype());
      code_.unrolled("slot", kShare, [&](Node slot) {
        set(weights, slot, cast(weights.dtype(), get(scores_, slice * kShare + slot)));
      });
      multiply_slice({weights, integer(0), weights.dtype()}, values_, width_, slice, sums_);
    });
  }

  // Adds the products of a factor for each of the lane's two rows, and one for each column.
  void add_products(Buffer sums, int64_t columns, const std::function<Node(int64_t)>& of_row,
                    const std::function<Node(Node)>& of_column) {
    const std::array left{code_.bind("upper", cast(kFloat32, of_row(0))),
                          code_.bind("lower", cast(kFloat32, of_row(1)))};
    for_each_column(columns, integer(0), [&](Node slot, Node column) {
      const Node right = code_.bind("factor", cast(kFloat32, of_column(column)));
      for (const int64_t half : {0, 1})
        set(sums, slot + half * 2, get(sums, slot + half * 2) + left.at(half) * right);
    });
  }

  void score_plainly() {
    code_.loop("level", expected(scoring_.depth), [&](Node level) {
      add_products(
          scores_, tile_.keys,
          [&](int64_t half) { return queries_.at(own_row(integer(half)), level); },
          [&](Node key) { return keys_.at(key, level); });
    });
  }

  // Each lane of a row hands its weights to the others in turn.
  void weigh_plainly() {
    code_.loop("holder", kRowLanes, [&](Node holder) {
      code_.unrolled("piece", tile_.keys / kMmaColumns, [&](Node piece) {
        code_.unrolled("pair", 2, [&](Node pair) {
          const auto weight = [&](int64_t half) {
            const Node own = get(scores_, piece * kFragmentWords + half * 2 + pair);
            return cast(weighing_.a.element.dtype(), from_row_lane("cuda.shuffle", own, holder));
          };
          const Node key = piece * kMmaColumns + holder * 2 + pair;
          add_products(sums_, width_, weight, [&](Node column) { return values_.at(column, key); });
        });
      });
    });
  }

  [[nodiscard]] Substitution counters_at(Node query, const Counters& columns, Node column) const {
    Substitution values = batch_;
    values.merge(values_at(scoring_.a.lines, query));
    values.merge(values_at(columns, column));
    return values;
  }

  // Queries past the end repeat the last one, and keys past the end get no weight.
  void finish_scores(Node half, Node first_key) {
    const Node query = binary<Min>(first_query_ + cast(dtype_, own_row(half)), query_count_ - 1);
    for_each_column(tile_.keys, half, [&](Node slot, Node column) {
      const Node key = first_key + cast(dtype_, column);
      code_.branch(
          and_within({}, key, key_count_, tile_.keys),
          [&] {
            Nodes steps =
                substitute(scoring_.epilogue, counters_at(query, scoring_.b.lines, key)).operands();
            steps.back() = store(scores_, {slot}, Store(steps.back()).value());
            code_.add(seq({let(scoring_.sum, get(scores_, slot)), seq(steps)}));
          },
          [&] { set(scores_, slot, real(-HUGE_VAL, kFloat32)); });
    });
  }

  void over_row_lanes(Buffer array, Node slot, const Fold& fold) {
    for (int64_t distance = 1; distance < kRowLanes; distance *= 2) {
      const Node other =
          code_.bind("other", from_row_lane(gpu::kShuffleXor, get(array, slot), integer(distance)));
      set(array, slot, fold(get(array, slot), other));
    }
  }

  void turn_into_weights(Node half) {
    const Node before = code_.bind("before", get(largest_, half));
    for_each_column(tile_.keys, half, [&](Node slot, Node /*column*/) {
      set(largest_, half, kLargestScore(get(largest_, half), get(scores_, slot)));
    });
    over_row_lanes(largest_, half, kLargestScore);
    // While all keys are masked, there is nothing to measure from.
    const Node is_masked = binary<Eq>(get(largest_, half), real(-HUGE_VAL, kFloat32));
    const Node base = code_.bind(
        "base", make(Select::kKind, {is_masked, real(0, kFloat32), get(largest_, half)}));
    const Node shrink = code_.bind("shrink", make(Exp::kKind, {before - base}));
    set(totals_, half, get(totals_, half) * shrink);
    for_each_column(width_, half, [&](Node slot, Node /*column*/) {
      set(sums_, slot, get(sums_, slot) * shrink);
    });
    for_each_column(tile_.keys, half, [&](Node slot, Node /*column*/) {
      set(scores_, slot, make(Exp::kKind, {get(scores_, slot) - base}));
      set(totals_, half, get(totals_, half) + get(scores_, slot));
    });
  }

  void finish_row(Node half) {
    over_row_lanes(totals_, half, kSumOfWeights);
    // If all keys were masked, the plain loops get NaN for each weight.
    const Node spoil = code_.bind(
        "spoil",
        make(Select::kKind, {binary<Gt>(key_count_, 0), get(largest_, half) - get(largest_, half),
                             real(0, kFloat32)}));
    code_.add(let(last_largest_, get(largest_, half)));
    code_.add(let(total_, get(totals_, half) + spoil));
    const Node query = first_query_ + cast(dtype_, own_row(half));
    const Counters& columns = weighing_.b.lines;
    for_each_column(width_, half, [&](Node slot, Node column) {
      const Node has_query = and_within({}, query, query_count_, rows_);
      code_.branch(and_within(has_query, column, columns[0].extent, width_), [&] {
        code_.add(let(weighing_.sum, get(sums_, slot) + spoil));
        code_.add(substitute(weighing_.epilogue, counters_at(query, columns, column)));
      });
    });
  }

  const Matmul& scoring_;
  const Matmul& weighing_;
  Node last_largest_;
  Node total_;
  AttentionTile tile_;
  DType dtype_;  // of positions among all queries and keys
  int64_t rows_;
  int64_t depth_;  // of a query, with padding
  int64_t width_;  // of a value, likewise
  FactorTile queries_;
  FactorTile keys_;
  FactorTile values_;
  Node query_count_;
  Node key_count_;

  Node thread_ = var("thread");
  Node lane_;
  Node warp_first_;
  Node first_query_;
  Substitution batch_;
  Buffer sums_;
  Buffer largest_;
  Buffer totals_;  // the lane's share of each
  Buffer scores_;
  builder::Nest code_;
};

}  // namespace

Node attention_kernel(const Attention& attention, const gpu::Card& card) {
  const Matmul& scores = attention.scores;
  const bool has_tensor_cores =
      uses_tensor_cores(scores, card) && uses_tensor_cores(attention.results, card);
  const int64_t queries = expected(scores.a.lines);
  // More warps share each tile of keys, but make fewer blocks.
  int64_t warps = fitted(ceil_div(queries, kMmaRows), 1, kMostAttentionWarps);
  if (warps > 2 &&
      expected(scores.batch, 1) * ceil_div(queries, warps * kMmaRows) < card.multiprocessors)
    warps = 2;
  // Plain products, and the addresses of single elements, leave registers for fewer scores.
  const bool has_room =
      has_tensor_cores && !scores.b.is_gathered && !attention.results.b.is_gathered;
  for (int64_t keys = fitted(expected(scores.b.lines), kMmaRows, has_room ? 64 : 32);
       keys >= kMmaRows; keys /= 2) {
    for (int64_t fewer = warps; fewer >= (keys == kMmaRows ? 1 : warps); fewer /= 2) {
      AttentionKernel kernel(attention, {fewer, keys, has_tensor_cores});
      if (kernel.shared_bytes() > card.shared_bytes) continue;
      remark(current_location(),
             fmt::format("this attention is one kernel, {} tensor cores, in tiles of {} queries "
                         "and {} keys",
                         has_tensor_cores ? "on" : "without", fewer * kMmaRows, keys));
      return kernel.build();
    }
  }
  return {};
}

}  // namespace tenon::cuda_schedule
