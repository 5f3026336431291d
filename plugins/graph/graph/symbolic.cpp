#include "graph/symbolic.hpp"

#include <algorithm>

namespace tenon::graph {
namespace {

constexpr int64_t kMostSymbolicElements = 64;
constexpr int64_t kMostSymbolicSteps = 1 << 16;

// Thrown where the answer depends on the symbols' values, or is no integer.
struct Undecided {};

int64_t known(const Extent& extent) {
  if (!extent.constant()) throw Undecided();
  return *extent.constant();
}

// 1 or 0.
Extent is_below(const Extent& a, const Extent& b) {
  if (a.constant() && b.constant()) return known(a) < known(b) ? 1 : 0;
  const Extent difference = a - b;
  if (difference.highest() < 0) return 1;
  return difference.lowest() >= 0 ? 0 : throw Undecided();
}

Extent is_unequal(const Extent& a, const Extent& b) {
  const Extent difference = a - b;
  if (difference.highest() < 0 || difference.lowest() > 0) return 1;
  return difference == 0 ? 0 : throw Undecided();
}

Extent quotient_of(Node division, const Extent& a, const Extent& b) {
  const bool truncates = division.is<Div, Mod>();
  if (b.lowest() < 0 || b == 0 || (truncates && a.lowest() < 0)) throw Undecided();
  const Extent quotient = floor_div(a, b);
  return division.is<Div, FloorDiv>() ? quotient : a - quotient * b;
}

class SymbolicTable {
 public:
  explicit SymbolicTable(op::Tabulate table) : table_(table) {}

  Shape elements() {
    const Shape shape = Tensor(table_).shape();
    Shape all;
    for (int64_t index = 0; index < known(count_of(shape)); ++index) {
      int64_t rest = index;
      for (int64_t axis = std::ssize(shape); axis-- > 0; rest /= known(shape[axis]))
        positions_[axis] = rest % known(shape[axis]);
      all.push_back(value_of(table_.formula()));
    }
    return all;
  }

 private:
  Extent value_of(Node part) {
    if (part.dtype().is_float() || ++steps_ > kMostSymbolicSteps) throw Undecided();
    if (part.is<Int, Var>()) return Extent(part);
    if (part.is<op::Position>()) return positions_[part[0].integer()];
    if (const op::Element each{part}) return element(each);
    if (const op::Total each{part}) return total(each);
    if (part.is<Select>()) return value_of(part[known(value_of(part[0])) != 0 ? 1 : 2]);
    const Extent a = value_of(part[0]);
    const Extent result = part.size() == 1 ? of_one(part, a) : of_two(part, a, value_of(part[1]));
    if (result.constant()) return part.dtype().wrap(known(result));
    return part.dtype().is_signed() && part.dtype().bits >= 32 ? result : throw Undecided();
  }

  static Extent of_one(Node part, const Extent& a) {
    if (part.is<Cast>()) return a;
    if (part.is<Not>()) return 1 - a;
    return part.is<Abs>() ? most(a, 0 - a) : throw Undecided();
  }

  static Extent of_two(Node part, const Extent& a, const Extent& b) {
    switch (part.kind()) {
      case Add::kKind: return a + b;
      case Sub::kKind: return a - b;
      case Mul::kKind:
      case And::kKind: return a * b;
      case Min::kKind: return least(a, b);
      case Max::kKind:
      case Or::kKind: return most(a, b);
      case Lt::kKind: return is_below(a, b);
      case Gt::kKind: return is_below(b, a);
      case Ge::kKind: return 1 - is_below(a, b);
      case Le::kKind: return 1 - is_below(b, a);
      case Ne::kKind: return is_unequal(a, b);
      case Eq::kKind: return 1 - is_unequal(a, b);
      default: break;
    }
    if (part.is<Div, Mod, FloorDiv, FloorMod>()) return quotient_of(part, a, b);
    return part.is<op::Checked>() && known(a) >= 0 && is_below(a, b) == 1 ? a : throw Undecided();
  }

  Extent element(op::Element part) {
    const Tensor input = table_[op::Tabulate::Slot::inputs + part.input().integer()];
    if (!input || input.count() > kMostSymbolicElements) throw Undecided();
    Extent index = 0;
    for (int64_t axis = 0; const Node each : part.indices())
      index = index * input.extent(axis++) + value_of(each);
    if (known(index) < 0 || known(index) >= input.count()) throw Undecided();
    return input.extents()[known(index)];
  }

  Extent total(op::Total part) {
    const std::string_view function = part.function().text();
    Extent result(neutral(function, part.dtype()).node());
    for (int64_t at = known(value_of(part.start())); at < known(value_of(part.stop())); ++at) {
      positions_[part.axis().integer()] = at;
      const Extent term = value_of(part.term());
      result = function == "sum"       ? result + term
               : function == "product" ? result * term
               : function == "max"     ? most(result, term)
                                       : least(result, term);
    }
    return result;
  }

  op::Tabulate table_;
  std::map<int64_t, int64_t> positions_;
  int64_t steps_ = 0;
};

Shape joined_elements(op::Concatenate joined) {
  const Tensor result = joined;
  const int64_t rows = known(count_of(result.shape(), 0, result.axis(joined.axis().integer())));
  Shape all;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor part : joined) {
      const Shape own = part.extents();
      const int64_t width = std::ssize(own) / rows;
      all.insert(all.end(), own.begin() + row * width, own.begin() + (row + 1) * width);
    }
  }
  return all;
}

}  // namespace

Node folded_symbolically(Tensor value) {
  if (value.dtype().is_float() || value.count() > kMostSymbolicElements) return {};
  try {
    if (const op::Concatenate joined{value})
      return from_extents(joined_elements(joined), value.shape(), value.dtype());
    const op::Tabulate table(value.is<op::Tabulate>() ? Node(value) : definition_of(value).body);
    if (!table) return {};
    return from_extents(SymbolicTable(table).elements(), value.shape(), value.dtype());
  } catch (const Undecided&) {
    return {};
  } catch (const Error&) {  // it does not fit 64 bits, and wraps at run time
    return {};
  }
}

}  // namespace tenon::graph
