#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tenon/draft/extents.hpp>

namespace tenon::tensors {
namespace {

constexpr size_t kMostTerms = 64;
constexpr size_t kHighestDegree = 16;
constexpr size_t kMostNodesInAtom = 1024;

// Formats write "to the end" as the largest int64, which no extent reaches.
constexpr int64_t kBeyondAnyExtent = int64_t{1} << 62;

std::strong_ordering compare(Node a, Node b) {
  if (a == b) return std::strong_ordering::equal;
  if (a.kind() != b.kind()) return a.kind() <=> b.kind();
  if (a.is<Int>() && a.integer() != b.integer()) return a.integer() <=> b.integer();
  if (a.is<Var, Buffer, Int, Float, Str, DataType>()) return a.handle() <=> b.handle();
  auto order = compare(a.type(), b.type());
  if (std::is_eq(order)) order = a.size() <=> b.size();
  if (std::is_eq(order)) order = a.view().attr_count <=> b.view().attr_count;
  for (size_t at = 0; std::is_eq(order) && at < a.size(); ++at) order = compare(a[at], b[at]);
  for (size_t at = 0; std::is_eq(order) && at < a.view().attr_count; ++at) {
    const TenonAttr left = a.view().attrs[at];
    const TenonAttr right = b.view().attrs[at];
    order = left.key != right.key ? left.key <=> right.key
                                  : compare(Node(left.value), Node(right.value));
  }
  return std::is_eq(order) ? a.text().compare(b.text()) <=> 0 : order;
}

[[noreturn]] void fail_too_large() { throw Error("an extent is too large, or too intricate"); }

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail_too_large();
  return a;
}

int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail_too_large();
  return a;
}

int64_t rounded_down(int64_t a, int64_t positive) {
  return a / positive - (a % positive < 0 ? 1 : 0);
}

std::pair<double, double> times(std::pair<double, double> a, std::pair<double, double> b) {
  const auto product = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return std::minmax({product(a.first, b.first), product(a.first, b.second),
                      product(a.second, b.first), product(a.second, b.second)});
}

template <typename View>
Node of_both(const Extent& a, const Extent& b) {
  return binary<View>(cast(kInt64, a.node()), cast(kInt64, b.node()));
}

std::string text_of(Node node) {
  if (node.is<Int>()) return std::to_string(node.integer());
  if (node.is<Var>()) return std::string(node.text());
  if (node.is<Cast>()) return text_of(node[0]);
  if (node.is<Add, Mul>())
    return fmt::format("{} {} {}", text_of(node[0]), node.is<Add>() ? '+' : '*', text_of(node[1]));
  return node.size() != 2
             ? "?"
             : fmt::format("{}({}, {})", node.kind_name(), text_of(node[0]), text_of(node[1]));
}

}  // namespace

bool ByStructure::operator()(Node a, Node b) const { return std::is_lt(compare(a, b)); }

bool ByStructure::operator()(const Nodes& a, const Nodes& b) const {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), *this);
}

Extent::Extent(Node expression) {
  const auto side = [&](size_t which) { return Extent(expression[which]); };
  const bool divides = expression.is<FloorDiv, FloorMod>() && side(1).lowest() > 0;
  const bool widens = expression.is<Cast>() && expression[0].dtype().is_signed() &&
                      expression[0].dtype().bits <= expression.dtype().bits;
  switch (expression.kind()) {
    case Int::kKind: constant_ = expression.integer(); return;
    case Add::kKind: *this = side(0) + side(1); return;
    case Sub::kKind: *this = side(0) - side(1); return;
    case Mul::kKind: *this = side(0) * side(1); return;
    case Min::kKind: *this = least(side(0), side(1)); return;
    case Max::kKind: *this = most(side(0), side(1)); return;
    default: break;
  }
  if (!divides) {
    *this = widens ? side(0) : atom(expression);
    return;
  }
  const Extent quotient = floor_div(side(0), side(1));
  *this = expression.is<FloorDiv>() ? quotient : side(0) - quotient * side(1);
}

Extent Extent::atom(Node node) {
  size_t nodes = 0;
  visit(node, [&](Node /*part*/) {
    if (++nodes > kMostNodesInAtom) fail_too_large();
  });
  Extent result;
  result.terms_[{node}] = 1;
  return result;
}

void Extent::add_term(const Nodes& atoms, int64_t factor) {
  int64_t& sum = atoms.empty() ? constant_ : terms_[atoms];
  sum = checked_sum(sum, factor);
  if (sum == 0) terms_.erase(atoms);
  if (terms_.size() > kMostTerms || atoms.size() > kHighestDegree) fail_too_large();
}

Node Extent::node() const {
  if (terms_.empty()) return integer(constant_);
  const auto& [first, first_factor] = *terms_.begin();
  if (constant_ == 0 && terms_.size() == 1 && first.size() == 1 && first_factor == 1)
    return first[0];
  Node sum = integer(0, kInt64);
  for (const auto& [atoms, factor] : terms_) {
    Node product = integer(1, kInt64);
    for (const Node each : atoms) product = product * cast(kInt64, each);
    sum = sum + product * factor;
  }
  return sum + constant_;
}

std::optional<int64_t> Extent::constant() const {
  return terms_.empty() ? std::optional(constant_) : std::nullopt;
}

std::string Extent::text() const { return text_of(node()); }

Extent::Range Extent::range_of_atom(Node node) {
  if (node.is<Var>()) return {0, INFINITY};
  if (!node.is<Min, Max, FloorDiv>()) return {-INFINITY, INFINITY};
  const auto [a_low, a_high] = Extent(node[0]).range();
  const auto [b_low, b_high] = Extent(node[1]).range();
  if (node.is<Min>()) return {std::min(a_low, b_low), std::min(a_high, b_high)};
  if (node.is<Max>()) return {std::max(a_low, b_low), std::max(a_high, b_high)};
  if (b_low <= 0) return {-INFINITY, INFINITY};
  return {std::floor(a_low / (a_low < 0 ? b_low : b_high)),
          std::floor(a_high / (a_high < 0 ? b_high : b_low))};
}

Extent::Range Extent::range() const {
  Range sum{constant_, constant_};
  for (const auto& [atoms, factor] : terms_) {
    Range product{factor, factor};
    for (const Node each : atoms) product = times(product, range_of_atom(each));
    sum = {sum.first + product.first, sum.second + product.second};
  }
  return sum;
}

bool operator==(const Extent& a, const Extent& b) {
  const auto is_same = [](const auto& x, const auto& y) {
    return x.second == y.second && !ByStructure()(x.first, y.first) &&
           !ByStructure()(y.first, x.first);
  };
  return a.constant_ == b.constant_ && std::ranges::equal(a.terms_, b.terms_, is_same);
}

Extent operator+(Extent a, const Extent& b) {
  a.add_term({}, b.constant_);
  for (const auto& [atoms, factor] : b.terms_) a.add_term(atoms, factor);
  return a;
}

Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }

Extent operator*(const Extent& a, const Extent& b) {
  Extent product = checked_product(a.constant_, b.constant_);
  for (const auto& [atoms, factor] : b.terms_)
    product.add_term(atoms, checked_product(factor, a.constant_));
  for (const auto& [left, left_factor] : a.terms_) {
    product.add_term(left, checked_product(left_factor, b.constant_));
    for (const auto& [right, right_factor] : b.terms_) {
      Nodes atoms;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(atoms),
                 ByStructure());
      product.add_term(atoms, checked_product(left_factor, right_factor));
    }
  }
  return product;
}

// Long division: each step takes off a term of the highest degree.
std::optional<Extent> Extent::divided_exactly(const Extent& divisor) const {
  const auto leading = [](const Extent& of) {
    return *std::ranges::max_element(of.terms_, {},
                                     [](const auto& term) { return term.first.size(); });
  };
  const auto [atoms, factor] = leading(divisor);
  Extent rest = *this;
  Extent quotient;
  for (size_t step = 0; step < kMostTerms && !rest.terms_.empty(); ++step) {
    const auto [own, own_factor] = leading(rest);
    Nodes left;
    std::set_difference(own.begin(), own.end(), atoms.begin(), atoms.end(),
                        std::back_inserter(left), ByStructure());
    if (left.size() + atoms.size() != own.size() || factor < 0 || own_factor % factor != 0) break;
    Extent part;
    part.add_term(left, own_factor / factor);
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

// Whole multiples of the divisor come out of the quotient, so that equal quotients look alike.
Extent Extent::divided(int64_t divisor) const {
  Extent whole = rounded_down(constant_, divisor);
  Extent rest = *this - whole * divisor;
  int64_t common = divisor;
  for (const auto& [atoms, factor] : terms_) {
    if (factor % divisor != 0) {
      common = std::gcd(common, factor % divisor);
      continue;
    }
    whole.add_term(atoms, factor / divisor);
    rest.terms_.erase(atoms);
  }
  if (rest.terms_.empty()) return whole;
  if (common != 1) return whole + rest.divided(common).divided(divisor / common);
  // A quotient of a quotient, as strided layers make them, is one quotient.
  const FloorDiv inner((rest - rest.constant_).node());
  if (const std::optional<int64_t> first = inner.b().constant(); first > 0) {
    const Extent dividend = Extent(inner.a()) + Extent(rest.constant_) * *first;
    return whole + dividend.divided(checked_product(*first, divisor));
  }
  return whole + atom(of_both<FloorDiv>(rest, divisor));
}

Extent floor_div(const Extent& a, const Extent& positive) {
  if (positive.highest() <= 0) throw Error("an extent is divided by zero, or by less");
  if (positive.constant()) return a.divided(positive.constant_);
  if (const std::optional<Extent> quotient = a.divided_exactly(positive)) return *quotient;
  return Extent::atom(of_both<FloorDiv>(a, most(positive, 1)));
}

Extent ceil_div(const Extent& a, const Extent& positive) { return floor_div(a - 1, positive) + 1; }

Extent least(const Extent& a, const Extent& b) {
  if (a.constant() && b.constant()) return std::min(a.constant_, b.constant_);
  if (ByStructure()(a.node(), b.node())) return least(b, a);
  if (b.constant() && (b.constant_ >= kBeyondAnyExtent || b.constant_ <= -kBeyondAnyExtent))
    return b.constant_ > 0 ? a : b;
  const auto [low, high] = (a - b).range();
  return high <= 0 ? a : low >= 0 ? b : Extent::atom(of_both<Min>(a, b));
}

Extent most(const Extent& a, const Extent& b) {
  const Extent smaller = least(a, b);
  if (smaller == a || smaller == b) return smaller == a ? b : a;
  return ByStructure()(a.node(), b.node()) ? most(b, a) : Extent::atom(of_both<Max>(a, b));
}

Shape to_shape(Node extents) {
  Shape shape;
  for (const Node extent : extents) shape.emplace_back(extent);
  return shape;
}

Node to_list(const Shape& shape) {
  Nodes extents;
  for (const Extent& extent : shape) extents.push_back(extent.node());
  return list(extents);
}

std::string to_text(const Shape& shape) {
  std::string text;
  for (const Extent& extent : shape) text += (text.empty() ? "" : ", ") + extent.text();
  return "[" + text + "]";
}

Extent count_of(const Shape& shape, size_t first, size_t last) {
  Extent count = 1;
  for (size_t axis = first; axis < std::min(last, shape.size()); ++axis)
    count = count * shape[axis];
  return count;
}

Shape broadcast_shapes(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape both = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Extent& extent = both[a.size() - b.size() + axis];
    if (extent == 1) extent = b[axis];
    if (b[axis] != 1 && b[axis] != extent)
      throw Error(fmt::format("the shapes {} and {} do not broadcast", to_text(a), to_text(b)));
  }
  return both;
}

}  // namespace tenon::tensors
