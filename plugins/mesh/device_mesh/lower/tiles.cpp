#include "device_mesh/lower/tiles.hpp"

#include <tenon/draft/collectives.h>
#include <functional>

#include <tenon/analysis/bounds.hpp>

#include <tenon/draft/rounding.hpp>
#include "device_mesh/plan/stages.hpp"

namespace tenon::device_mesh {
namespace {

constexpr int64_t kLeastWork = 4096;

// A packed block of b, kDepth rows of kBlockBytes, stays in the second-level cache.
constexpr int64_t kDepth = 256;
constexpr int64_t kBlockBytes = 2048;

// With few rows, b is used once. It is then read where it lies, as many rows at a time as the
// processor's prefetcher follows.
constexpr int64_t kStreamedDepth = 16;

Node repeat(std::string_view name, Node start, Node stop, const std::function<Node(Node)>& body) {
  const Node counter = var(name, kInt64);
  return for_loop(counter, start, stop, body(counter));
}

Node chunks(Node count, int64_t size) { return binary<FloorDiv>(count + (size - 1), size); }

bool runs_along(Load access, Node counter) {
  Nodes indices = access.indices();
  analysis::Bounds bounds;
  if (indices.empty() || analysis::stride_of(indices.back(), counter, bounds) != 1) return false;
  indices.pop_back();
  return !mentions(list(indices), counter);
}

// c[m, n] += a[m, k] * b[k, n]
struct Product {
  Load a;
  Load b;
  Load c;
  Counter m{var("m", kInt64), wide(1), 1};
  Counter n;
  Counter k;
};

std::optional<Product> match(const std::vector<Counter>& counters, Node body) {
  const std::optional<analysis::Product> sum =
      analysis::product_of(body.size() == 1 ? body[0] : Node());
  if (!sum) return std::nullopt;
  const DType dtype = sum->target.dtype();
  if ((dtype != kFloat32 && dtype != kFloat64) || sum->a.dtype() != dtype ||
      sum->b.dtype() != dtype)
    return std::nullopt;
  Product product;
  product.c = sum->target;
  for (const Counter& each : counters) {
    if (runs_along(product.c, each.variable) && each.most > product.n.most) product.n = each;
    if (!mentions(product.c, each.variable) && each.most > product.k.most) product.k = each;
  }
  if (!product.n.variable || !product.k.variable) return std::nullopt;
  const bool is_swapped = mentions(sum->a, product.n.variable);
  product.a = is_swapped ? sum->b : sum->a;
  product.b = is_swapped ? sum->a : sum->b;
  if (mentions(product.a, product.n.variable)) return std::nullopt;
  for (const Counter& each : counters) {
    if (each.variable != product.n.variable && mentions(product.c, each.variable) &&
        !mentions(product.b, each.variable) && each.most > product.m.most) {
      product.m = each;
    }
  }
  return product;
}

class Tiler {
 public:
  Tiler(const Product& product, Target target)
      : product_(product),
        element_(product.c.dtype()),
        lanes_(static_cast<int>(target.vector_bytes().integer() / element_.bytes())) {
    const int64_t sums = target.vector_registers().integer() * 3 / 4;
    const int64_t columns = product.n.count.constant().value_or(1);
    is_streamed_ = product.m.most * 2 <= sums && columns % (2 * lanes_) == 0 &&
                   runs_along(product.b, product.n.variable);
    vectors_ = is_streamed_ ? 2 : std::min(sums / 6, ceil_div(product.n.most, lanes_));
    rows_ = std::min(is_streamed_ ? sums / 2 : 6, product.m.most);
    width_ = vectors_ * lanes_;
    is_ragged_ = columns % width_ != 0;
    depth_ = std::min(is_streamed_ ? kStreamedDepth : kDepth, product.k.most);
    panels_ = ceil_div(product.n.most, width_);
    if (!is_streamed_) panels_ = std::min(panels_, kBlockBytes / element_.bytes() / width_);
    packed_ = buffer("packed", list({wide(panels_), wide(depth_), wide(width_)}), element_);
  }

  [[nodiscard]] Node scratch() const { return is_streamed_ ? seq() : allocate_buffer(packed_); }

  Node nest() {
    return repeat(
        "column_block", wide(0), chunks(product_.n.count, panels_ * width_),
        [&](Node column_block) {
          return repeat(
              "depth_block", wide(0), chunks(product_.k.count, depth_), [&](Node depth_block) {
                first_n_ = column_block * (panels_ * width_);
                first_k_ = depth_block * depth_;
                steps_ = binary<Min>(product_.k.count - first_k_, depth_);
                const Node panels =
                    binary<Min>(chunks(product_.n.count - first_n_, width_), panels_);
                return seq({is_streamed_ ? seq() : pack(panels),
                            repeat("row_block", wide(0), chunks(product_.m.count, rows_),
                                   [&](Node row_block) {
                                     return repeat("panel", wide(0), panels, [&](Node panel) {
                                       return tile(row_block * rows_, panel);
                                     });
                                   })});
              });
        });
  }

 private:
  [[nodiscard]] Load at(Load access, Node m, Node n, Node k, int lanes = 1) const {
    const Node moved = substitute(
        access, {{product_.m.variable, m}, {product_.n.variable, n}, {product_.k.variable, k}});
    const size_t last = moved.size() - 1;
    return Load(lanes == 1 ? moved : moved.with_operand(last, ramp(moved[last], 1, lanes)));
  }

  static Node add_to(Load place, Node value) {
    return store(place.buffer(), place.indices(), place + value);
  }

  [[nodiscard]] Node filled_columns(Node panel) const {
    return is_ragged_ ? binary<Min>(product_.n.count - first_n_ - panel * width_, width_)
                      : wide(width_);
  }

  [[nodiscard]] Node pack(Node panels) const {
    return repeat("k", wide(0), steps_, [&](Node k) {
      return repeat("panel", wide(0), panels, [&](Node panel) {
        const auto copy = [&](Node n) {
          return store(packed_, {panel, k, n},
                       at(product_.b, wide(0), first_n_ + panel * width_ + n, first_k_ + k));
        };
        const auto clear = [&](Node n) { return store(packed_, {panel, k, n}, real(0, element_)); };
        return seq({repeat("n", wide(0), filled_columns(panel), copy),
                    repeat("n", filled_columns(panel), wide(width_), clear)});
      });
    });
  }

  // Rows past the last repeat it, and are not written.
  [[nodiscard]] Node tile(Node first_m, Node panel) const {
    const DType vector = element_.with_lanes(lanes_);
    const Buffer sums = buffer("sums", list({wide(rows_ * vectors_)}), vector, "local");
    const Node first_n = first_n_ + panel * width_;
    const auto sum = [&](int64_t row, int64_t column) {
      return Nodes{wide(row * vectors_ + column)};
    };
    Nodes statements{allocate_buffer(sums)};
    for (int64_t each = 0; each < rows_ * vectors_; ++each)
      statements.push_back(store(sums, {wide(each)}, real(0, vector)));
    statements.push_back(repeat("k", wide(0), steps_, [&](Node k) {
      Nodes step;
      Nodes columns;
      for (int64_t column = 0; column < vectors_; ++column) {
        step.push_back(let(
            columns.emplace_back(var("b", vector)),
            is_streamed_ ? at(product_.b, wide(0), first_n + column * lanes_, first_k_ + k, lanes_)
                         : load(packed_, {panel, k, ramp(wide(column * lanes_), 1, lanes_)})));
      }
      for (int64_t row = 0; row < rows_; ++row) {
        const Node factor = var("a", vector);
        const Node m = binary<Min>(first_m + row, product_.m.count - 1);
        step.push_back(let(factor, broadcast(at(product_.a, m, wide(0), first_k_ + k), lanes_)));
        for (int64_t column = 0; column < vectors_; ++column) {
          step.push_back(
              store(sums, sum(row, column),
                    make(Fma::kKind, {factor, columns[column], load(sums, sum(row, column))})));
        }
      }
      return seq(step);
    }));
    for (int64_t row = 0; row < rows_; ++row) {
      const Buffer spilled = buffer("spilled", list({wide(width_)}), element_, "local");
      Nodes whole;
      Nodes partly{allocate_buffer(spilled)};
      for (int64_t column = 0; column < vectors_; ++column) {
        const Node total = load(sums, sum(row, column));
        whole.push_back(add_to(
            at(product_.c, first_m + row, first_n + column * lanes_, wide(0), lanes_), total));
        partly.push_back(store(spilled, {ramp(wide(column * lanes_), 1, lanes_)}, total));
      }
      partly.push_back(repeat("n", wide(0), filled_columns(panel), [&](Node n) {
        return add_to(at(product_.c, first_m + row, first_n + n, wide(0)), load(spilled, {n}));
      }));
      const Node write =
          is_ragged_ ? if_then(binary<Eq>(filled_columns(panel), width_), seq(whole), seq(partly))
                     : seq(whole);
      statements.push_back(if_then(binary<Lt>(first_m + row, product_.m.count), write));
    }
    return seq(statements);
  }

  const Product& product_;
  DType element_;
  int lanes_;
  bool is_streamed_;
  bool is_ragged_;
  int64_t rows_;
  int64_t vectors_;
  int64_t width_;
  int64_t depth_;
  int64_t panels_;
  Buffer packed_;
  Node first_n_;
  Node first_k_;
  Node steps_;
};

}  // namespace

Node tile_product(const std::vector<Counter>& counters, Node body, Target target) {
  if (target.vector_bytes().integer() < 16 || target.vector_registers().integer() < 8) return {};
  const std::optional<Product> product = match(counters, body);
  if (!product || product->n.most < 4 ||
      product->m.most * product->n.most * product->k.most < kLeastWork)
    return {};
  Tiler tiler(*product, target);
  Node nest = tiler.nest();
  for (auto each = counters.rbegin(); each != counters.rend(); ++each) {
    const Node counter = each->variable;
    if (counter == product->m.variable || counter == product->n.variable ||
        counter == product->k.variable)
      continue;
    nest = for_loop(counter, wide(0), each->count, nest);
  }
  return seq({tiler.scratch(), nest});
}

}  // namespace tenon::device_mesh
