// Stores that fold terms into their own target, and those among them that sum products.
#include <cmath>
#include <tenon/analysis/layout.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/nests.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::analysis {
namespace {

// Also where an index is spelt in another way, or goes through another view of the storage.
bool loads_target(Node value, Load target) {
  if (equal(value, target)) return true;
  if (!value.is<Load>() || data_of(value) != data_of(target) || value.dtype() != target.dtype() ||
      buffer_of(value).dtype() != buffer_of(target).dtype()) {
    return false;
  }
  const Node mine = flat_index(buffer_of(value), indices_of(value));
  const Node theirs = flat_index(buffer_of(target), indices_of(target));
  Bounds bounds;
  return mine.dtype() == theirs.dtype() &&
         bounds.affine(mine).plus(bounds.affine(theirs), -1).is_zero();
}

// Follows the update's operation down to the target. What it passes on the way are the terms.
bool find_target(Node value, Update& update) {
  if (loads_target(value, update.target)) return true;
  if (const Fma fused{value}; fused && update.operation == Add::kKind) {
    if (!find_target(fused.c(), update)) return false;
    update.terms.push_back(binary<Mul>(fused.a(), fused.b()));
    return true;
  }
  if (value.kind() != update.operation) return false;
  const Node left = value[0];
  const Node right = value[1];
  if (find_target(left, update)) {
    update.terms.push_back(right);
    update.has_target_last = false;
    return true;
  }
  if (!find_target(right, update)) return false;
  update.terms.insert(update.terms.begin(), left);
  return true;
}

Load element_in(Node factor) { return Load(factor.is<Cast>() ? Cast(factor).a() : factor); }

}  // namespace

Node Update::term() const {
  Node joined;
  for (const Node each : terms) joined = joined ? make(operation, {joined, each}) : each;
  return joined;
}

std::optional<Update> update_of(Node statement) {
  const Store written(statement);
  const Node value = written.value();
  if (!value.is<Add, Fma, Mul, Min, Max, And, Or>()) return std::nullopt;
  Update update{.store = written,
                .target = Load(load(written.buffer(), written.indices())),
                .operation = value.is<Fma>() ? Add::kKind : value.kind(),
                .terms = {},
                .has_target_last = true};
  if (!find_target(value, update) ||
      mentions(list({list(update.terms), list(written.indices())}), written.buffer())) {
    return std::nullopt;
  }
  return update;
}

Node identity_of(TenonKind operation, DType dtype) {
  if (operation == Add::kKind || operation == Or::kKind) return integer(0, dtype);
  if (operation == Mul::kKind || operation == And::kKind) return integer(1, dtype);
  if (operation != Min::kKind && operation != Max::kKind) return {};
  const bool is_highest = operation == Min::kKind;
  if (dtype.is_float()) return real(is_highest ? HUGE_VAL : -HUGE_VAL, dtype);
  const Interval all = Interval::of(dtype);
  return integer(static_cast<int64_t>(is_highest ? all.hi : all.lo), dtype);
}

std::optional<Product> product_of(Node statement) {
  const std::optional<Update> update = update_of(statement);
  if (!update || update->operation != Add::kKind || update->terms.size() != 1) return std::nullopt;
  const Mul term(update->terms.front());
  const Product product{update->store, update->target, element_in(term.a()), element_in(term.b())};
  if (!product.a || !product.b) return std::nullopt;
  return product;
}

}  // namespace tenon::analysis
