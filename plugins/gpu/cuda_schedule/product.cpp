#include "cuda_schedule/product.hpp"

#include <algorithm>

namespace tenon::cuda_schedule {
namespace {

// With fewer rows, columns or terms, most of a plain tile would be padding.
constexpr int64_t kShortestPlainSide = 8;

// A load, or `if_then_else(condition, load, literal)`; either may be cast to the sum's dtype.
std::optional<Factor> factor_in(Node value, const Counters& depth, Host& host) {
  if (value.is<Cast>()) value = value[0];
  const IfThenElse choice(value);
  Factor factor{Load(choice ? choice.a() : value), choice.condition(), choice.b(), {}, depth};
  const auto is_pure = [&](Node part) {
    return !part || host.bounds.purity(part) == analysis::Purity::kPure;
  };
  if (!factor.element || (choice && !factor.outside.is<Int, Float>()) || !is_pure(factor.index()) ||
      !is_pure(factor.condition)) {
    return std::nullopt;
  }
  return factor;
}

}  // namespace

bool Factor::lies_along(const Counter& counter, Host& host) const {
  const Node pointer = data_of(element);
  return host.effects.owners(pointer) == Nodes{pointer} &&
         counter.extent.constant().value_or(1) % vector() == 0 &&
         !mentions(condition, counter.var) &&
         is_aligned_run(index(), counter.var, vector(), host.bounds);
}

// Under one condition, and with zeros outside, the read can become an asynchronous copy.
Node Factor::read(const Substitution& values, int lanes, Node is_inside) const {
  Node value = builder::load_lanes(element.buffer(), substitute(index(), values), lanes);
  const Node zeros = integer(0, value.dtype());
  if (condition) {
    const Node holds = substitute(condition, values);
    if (equal(outside, integer(0, outside.dtype()))) {
      is_inside = is_inside ? binary<And>(is_inside, holds) : holds;
    } else {
      value = make(IfThenElse::kKind, {holds, value, broadcast(outside, lanes)});
    }
  }
  return is_inside ? make(IfThenElse::kKind, {is_inside, value, zeros}) : value;
}

DType Matmul::position_type() const {
  Counters all = batch;
  for (const Factor* factor : {&a, &b})
    all.insert(all.end(), factor->lines.begin(), factor->lines.end());
  return index_type(depth) == kInt32 ? index_type(all) : kInt64;
}

std::optional<Matmul> sum_of_products_in(const PerfectNest& nest, Host& host) {
  const std::optional<Reduction> reduction = reduction_in(nest, host);
  if (!reduction) return std::nullopt;
  const FoldStep& step = reduction->step;
  if (step.fold.operation != Add::kKind || !step.term.is<Mul>()) return std::nullopt;
  const std::optional<Factor> a = factor_in(step.term[0], reduction->counters, host);
  const std::optional<Factor> b = factor_in(step.term[1], reduction->counters, host);
  if (!a || !b) return std::nullopt;
  const Node sum = var("sum", step.target.dtype());
  return Matmul{{}, reduction->counters, *a, *b, sum, reduction->with_steps(step.taking(sum))};
}

std::optional<Matmul> product_in(const PerfectNest& nest, Host& host) {
  std::optional<Matmul> found = sum_of_products_in(nest, host);
  if (!found) return std::nullopt;
  Matmul& product = *found;
  for (const Counter& counter : nest.counters) {
    const bool in_a = product.a.follows(counter.var);
    const bool in_b = product.b.follows(counter.var);
    (in_a == in_b ? product.batch : in_a ? product.a.lines : product.b.lines).push_back(counter);
  }
  if (product.a.lines.empty() || product.b.lines.empty()) return std::nullopt;
  const auto lies_along_rows = [&](const Storage& storage) {
    return storage.is_written &&
           stride_of(storage.index(), product.a.lines.back().var, host.bounds) == 1;
  };
  if (std::ranges::any_of(storages_in(nest.body, host), lies_along_rows))
    std::swap(product.a, product.b);
  return found;
}

bool uses_tensor_cores(const Matmul& product, const gpu::Card& card) {
  const DType a = product.a.element.dtype();
  const DType b = product.b.element.dtype();
  const auto is_byte = [](DType dtype) { return dtype == kInt8 || dtype == kUInt8; };
  if (card.arch < gpu::kAmpere) return false;
  if (product.sum.dtype() == kInt32) return is_byte(a) && is_byte(b);
  return product.sum.dtype() == kFloat32 && a == b && (a == kFloat16 || a == kBFloat16);
}

bool is_worth_tiling(const Matmul& product, const gpu::Card& card) {
  if (uses_tensor_cores(product, card)) return true;
  const DType sum = product.sum.dtype();
  return (sum == kFloat32 || sum == kInt32) &&
         std::min({expected(product.a.lines), expected(product.b.lines),
                   expected(product.depth)}) >= kShortestPlainSide;
}

int64_t blocks_of(const Matmul& product, int64_t rows, int64_t columns) {
  return expected(product.batch, 1) * ceil_div(expected(product.a.lines), rows) *
         ceil_div(expected(product.b.lines), columns);
}

}  // namespace tenon::cuda_schedule
