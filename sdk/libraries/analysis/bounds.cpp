#include <algorithm>
#include <tenon/analysis/bounds.hpp>

namespace tenon::analysis {
namespace {

constexpr Wide kHuge = Wide{1} << 110;
constexpr Interval kAnything{-kHuge, kHuge};

// No tensor in a 48-bit address space is longer.
constexpr Wide kLongestExtent = Wide{1} << 48;

Interval limited(Interval range) {
  return range.lo <= -kHuge || range.hi >= kHuge ? kAnything : range;
}

Interval hull(Interval a, Interval b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

Interval truth(bool always, bool never) { return {always ? 1 : 0, always || !never ? 1 : 0}; }

Wide wrapped(Wide value, DType dtype) { return dtype.wrap(static_cast<int64_t>(value)); }

// For a positive divisor.
Interval quotient(Interval a, Interval b, bool round_down) {
  const auto divide = [&](Wide x, Wide y) { return round_down ? floor_div(x, y) : x / y; };
  return {std::min(divide(a.lo, b.lo), divide(a.lo, b.hi)),
          std::max(divide(a.hi, b.lo), divide(a.hi, b.hi))};
}

Wide all_ones_up_to(Wide value) {
  Wide ones = 0;
  while (ones < value) ones = ones * 2 + 1;
  return ones;
}

Interval arithmetic_range(TenonKind kind, Interval a, Interval b, int bits) {
  const bool is_shift = b.within({0, bits - 1});
  const auto powers = [&] { return Interval{Wide{1} << b.lo, Wide{1} << b.hi}; };
  switch (kind) {
    case Add::kKind: return a + b;
    case Sub::kKind: return a - b;
    case Mul::kKind: return a * b;
    case Min::kKind:
    case And::kKind: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Max::kKind:
    case Or::kKind: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Div::kKind:
    case FloorDiv::kKind: return b.lo > 0 ? quotient(a, b, kind == FloorDiv::kKind) : kAnything;
    case Mod::kKind:
    case FloorMod::kKind:
      if (b.lo <= 0) return kAnything;
      if (a.lo >= 0) return {0, std::min(a.hi, b.hi - 1)};
      return {kind == Mod::kKind ? 1 - b.hi : 0, b.hi - 1};
    case ShiftLeft::kKind: return is_shift ? a * powers() : kAnything;
    case ShiftRight::kKind: return is_shift ? quotient(a, powers(), true) : kAnything;
    case BitAnd::kKind:
      if (a.lo < 0 && b.lo < 0) return kAnything;
      return {0, std::min(a.lo < 0 ? kHuge : a.hi, b.lo < 0 ? kHuge : b.hi)};
    case BitOr::kKind:
    case BitXor::kKind:
      if (a.lo < 0 || b.lo < 0) return kAnything;
      return {0, all_ones_up_to(std::max(a.hi, b.hi))};
    default: return kAnything;
  }
}

bool is_countable(DType dtype) { return dtype.is_integer() || dtype.is_bool(); }

}  // namespace

Wide value_of(Node literal) {
  if (literal.dtype().is_unsigned()) return static_cast<uint64_t>(literal.integer());
  return literal.integer();
}

Interval Interval::of(DType dtype) {
  if (dtype.is_bool()) return {0, 1};
  if (!dtype.is_integer()) return kAnything;
  const Wide count = Wide{1} << dtype.bits;
  return dtype.is_signed() ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval operator+(Interval a, Interval b) {
  if (a.hi >= kHuge || b.hi >= kHuge) return kAnything;
  return limited({a.lo + b.lo, a.hi + b.hi});
}

Interval operator-(Interval a, Interval b) { return a + Interval{-b.hi, -b.lo}; }

Interval operator*(Interval a, Interval b) {
  Interval result{kHuge, -kHuge};
  for (const Wide x : {a.lo, a.hi}) {
    for (const Wide y : {b.lo, b.hi}) {
      Wide product = 0;
      if (__builtin_mul_overflow(x, y, &product)) return kAnything;
      result = hull(result, {product, product});
    }
  }
  return limited(result);
}

void Affine::add(const Affine& other, Wide times) {
  constant += other.constant * times;
  for (const Term& term : other.terms) {
    auto at = std::find_if(terms.begin(), terms.end(),
                           [&](const Term& mine) { return mine.rank >= term.rank; });
    if (at == terms.end() || at->rank != term.rank) at = terms.insert(at, {term.atom, term.rank});
    at->factor += term.factor * times;
    if (at->factor == 0) terms.erase(at);
  }
}

Affine Affine::plus(const Affine& other, Wide times) const {
  Affine sum = *this;
  sum.add(other, times);
  return sum;
}

Node to_expression(const Affine& form, DType dtype) {
  const auto literal = [&](Wide value) { return integer(static_cast<int64_t>(value), dtype); };
  Node sum;
  for (const Term& term : form.terms) {
    if (term.factor < 0) continue;
    const Node part = cast(dtype, term.atom) * literal(term.factor);
    sum = sum ? sum + part : part;
  }
  const Wide last = sum ? form.constant : 0;
  if (!sum) sum = literal(form.constant);
  for (const Term& term : form.terms) {
    if (term.factor < 0) sum = sum - cast(dtype, term.atom) * literal(-term.factor);
  }
  return last < 0 ? sum - literal(-last) : sum + literal(last);
}

Bounds::Scope::~Scope() {
  if (bounds_.facts_.size() == facts_) return;
  bounds_.facts_.resize(facts_);
  for (; bounds_.cached_.size() > cached_; bounds_.cached_.pop_back()) {
    bounds_.ranges_.erase(bounds_.cached_.back());
  }
}

Bounds::Bounds(Func function) {
  for (const Node param : function.params()) {
    for (const Node extent : Buffer(param).shape()) {
      if (!extent.is<Var>()) continue;
      variables_[extent] = {0, std::min(Interval::of(extent.dtype()).hi, kLongestExtent)};
    }
  }
}

void Bounds::enter(Node binder) {
  if (const For loop{binder}) {
    bind_counter(loop.var(), loop.start(), loop.stop());
  } else if (const LaunchThread launch{binder}) {
    bind_counter(launch.var(), integer(0, launch.extent().dtype()), launch.extent());
  } else if (binder.is<Let, Axis>() && is_countable(binder[0].dtype())) {
    const Node variable = binder[0];
    const Node value = binder.is<Let>() ? Let(binder).value() : Axis(binder).value();
    variables_[variable] = range(value);
    intern(variable);
    if (is_index_type(value.dtype()) && purity(value) == Purity::kPure) {
      definitions_[variable] = through_lets(exact(value));
    }
  }
}

void Bounds::bind_counter(Node counter, Node start, Node stop) {
  const Wide first = range(start).lo;
  variables_[counter] = {first, std::max(first, range(stop).hi - 1)};
  const Affine itself = atom_form(counter);
  if (!start.is<Int>()) add_fact(itself.plus(exact(start), -1));
  if (!stop.is<Int>()) add_fact(exact(stop).plus(itself, -1).plus({{}, -1}));
}

void Bounds::assume(Node condition, bool holds) {
  if (condition.is<Not>()) return assume(condition[0], !holds);
  if (holds ? condition.is<And>() : condition.is<Or>()) {
    for (const Node part : condition) assume(part, holds);
    return;
  }
  if (!condition.is<Eq, Ne, Lt, Le, Gt, Ge>() || !condition[0].dtype().is_integer()) return;
  const Affine excess = exact(condition[0]).plus(exact(condition[1]), -1);
  if (condition.is<Eq, Ne>()) {
    if (condition.is<Eq>() != holds) return;
    add_fact(excess);
    return add_fact(Affine().plus(excess, -1));
  }
  const bool is_greater = condition.is<Gt, Ge>() == holds;
  const bool is_strict = condition.is<Lt, Gt>() == holds;
  add_fact(Affine{{}, is_strict ? -1 : 0}.plus(excess, is_greater ? 1 : -1));
}

void Bounds::add_fact(Affine not_negative) {
  for (const Term& term : not_negative.terms) {
    if (purity(term.atom) != Purity::kPure) return;  // memory may have changed by the time of use
  }
  facts_.push_back(std::move(not_negative));
}

Purity Bounds::purity(Node expression) {
  if (expression.kind() >= TENON_CORE_KIND_COUNT || expression.is<Call, CallExtern>()) {
    return Purity::kEffects;
  }
  if (expression.size() == 0 || expression.is<Buffer>()) return Purity::kPure;
  if (const auto found = purities_.find(expression); found != purities_.end()) return found->second;
  Purity worst = expression.is<Load>() ? Purity::kReads : Purity::kPure;
  for (const Node operand : expression) worst = std::max(worst, purity(operand));
  return purities_[expression] = worst;
}

Bounds::Atom Bounds::intern(Node expression) {
  if (const auto found = atoms_.find(expression); found != atoms_.end()) return found->second;
  if (purity(expression) == Purity::kEffects) return {expression, next_rank_++};
  Atom atom{expression, next_rank_++};
  if (expression.size() != 0 && !expression.is<Buffer>()) {
    std::vector<uint32_t> structure{expression.kind(), expression.view().type};
    for (const Node operand : expression) structure.push_back(intern(operand).rank);
    atom.rank = next_rank_++;
    atom = atoms_by_structure_.emplace(std::move(structure), atom).first->second;
  }
  return atoms_[expression] = atom;
}

Affine Bounds::atom_form(Node expression) {
  if (expression.is<Int>()) return {{}, value_of(expression)};
  const Atom atom = intern(expression);
  return {{{atom.node, atom.rank, 1}}, 0};
}

void Bounds::accumulate(Node expression, Wide times, DType dtype, Affine& sum) {
  const Node a = expression[0];
  const Node b = expression[1];
  if (expression.is<Add, Sub>()) {
    accumulate(a, times, dtype, sum);
    accumulate(b, expression.is<Add>() ? times : -times, dtype, sum);
  } else if (expression.is<Mul>() && (a.is<Int>() || b.is<Int>())) {
    const Node factor = b.is<Int>() ? b : a;
    accumulate(b.is<Int>() ? a : b, wrapped(times * factor.integer(), dtype), dtype, sum);
  } else if (expression.is<Cast>() && is_index_type(a.dtype())) {
    sum.add(a.dtype().bits < expression.dtype().bits ? exact(a) : affine(a), times);
  } else {
    sum.add(atom_form(expression), times);
  }
  sum.constant = wrapped(sum.constant, dtype);
}

Affine Bounds::affine(Node expression) {
  const DType dtype = expression.dtype();
  if (!is_index_type(dtype) || purity(expression) == Purity::kEffects) return atom_form(expression);
  Affine sum;
  accumulate(expression, 1, dtype, sum);
  for (Term& term : sum.terms) term.factor = wrapped(term.factor, dtype);
  std::erase_if(sum.terms, [](const Term& term) { return term.factor == 0; });
  return sum;
}

Affine Bounds::exact(Node expression) {
  Affine form = affine(expression);
  return range(form).fits(expression.dtype()) ? form : atom_form(expression);
}

Affine Bounds::through_lets(const Affine& form) {
  constexpr Wide kLargestFactor = Wide{1} << 40;  // so that products of factors stay in a Wide
  Affine result{{}, form.constant};
  for (const Term& term : form.terms) {
    const auto found = definitions_.find(term.atom);
    const bool is_open =
        found != definitions_.end() && magnitude(term.factor) < kLargestFactor &&
        magnitude(found->second.constant) < kLargestFactor &&
        std::all_of(
            found->second.terms.begin(), found->second.terms.end(),
            [](const Term& inner) { return magnitude(inner.factor) < kLargestFactor; });
    result.add(is_open ? found->second : Affine{{{term.atom, term.rank, 1}}, 0}, term.factor);
  }
  return result;
}

Interval Bounds::box(const Affine& form) {
  Interval sum{form.constant, form.constant};
  for (const Term& term : form.terms) {
    sum = sum + atom_range(term.atom) * Interval{term.factor, term.factor};
  }
  return sum;
}

Interval Bounds::range(const Affine& form) {
  constexpr Wide kLargestMultiple = Wide{1} << 40;
  const Interval plain = box(form);
  Interval result = plain;
  // If form = k * fact + rest, then the rest bounds it from one side.
  for (const Affine& fact : facts_) {
    for (const Term& known : fact.terms) {
      const auto term = std::find_if(form.terms.begin(), form.terms.end(),
                                     [&](const Term& mine) { return mine.rank == known.rank; });
      if (term == form.terms.end() || term->factor % known.factor != 0) continue;
      const Wide times = term->factor / known.factor;
      if (magnitude(times) > kLargestMultiple) continue;
      const Interval rest = box(form.plus(fact, -times));
      if (times > 0) result.lo = std::max(result.lo, rest.lo);
      if (times < 0) result.hi = std::min(result.hi, rest.hi);
    }
  }
  return result.lo <= result.hi ? result : plain;  // facts contradict only in code that never runs
}

Interval Bounds::range(Node expression) {
  if (expression.is<Int>()) return {value_of(expression), value_of(expression)};
  const DType dtype = expression.dtype();
  if (!dtype.is_integer() || dtype.lanes != 1) return atom_range(expression);
  const Interval result = range(affine(expression));
  return result.fits(dtype) ? result : Interval::of(dtype);
}

Interval Bounds::difference(Node a, Node b) {
  if (a.dtype().lanes != 1) return range(a) - range(b);
  return range(exact(a).plus(exact(b), -1));
}

Interval Bounds::atom_range(Node atom) {
  if (atom.is<Var>()) {
    const auto found = variables_.find(atom);
    return found != variables_.end() ? found->second : Interval::of(atom.dtype());
  }
  const Interval whole = Interval::of(atom.dtype());
  if (!is_countable(atom.dtype())) return whole;
  if (const auto found = ranges_.find(atom); found != ranges_.end()) return found->second;
  // A fact may mention this very atom: it then sees the whole range.
  ranges_[atom] = whole;
  cached_.push_back(atom);
  const Interval result = operator_range(atom);
  return ranges_[atom] = result.within(whole) ? result : whole;
}

Interval Bounds::comparison_range(Node node) {
  if (!is_countable(node[0].dtype())) return {0, 1};
  const Interval excess = difference(node[0], node[1]);
  const bool is_same = excess.is_point() && excess.lo == 0;
  switch (node.kind()) {
    case Eq::kKind: return truth(is_same, !excess.contains(0));
    case Ne::kKind: return truth(!excess.contains(0), is_same);
    case Lt::kKind: return truth(excess.hi < 0, excess.lo >= 0);
    case Le::kKind: return truth(excess.hi <= 0, excess.lo > 0);
    case Gt::kKind: return truth(excess.lo > 0, excess.hi <= 0);
    default: return truth(excess.lo >= 0, excess.hi < 0);
  }
}

Interval Bounds::operator_range(Node node) {
  if (node.is<Eq, Ne, Lt, Le, Gt, Ge>()) return comparison_range(node);
  const DType dtype = node.dtype();
  switch (node.kind()) {
    case Cast::kKind:
    case Broadcast::kKind: return range(node[0]);
    case Not::kKind: return Interval{1, 1} - range(node[0]);
    case Clz::kKind:
    case Popcount::kKind: return {0, dtype.bits};
    case Abs::kKind: {
      const Interval a = range(node[0]);
      return {0, std::max(-a.lo, a.hi)};
    }
    case Select::kKind:
    case IfThenElse::kKind: return hull(range(node[1]), range(node[2]));
    case Ramp::kKind: return range(node[0]) + range(node[1]) * Interval{0, dtype.lanes - 1};
    default: break;
  }
  const bool is_binary = node.kind() >= Add::kKind && node.kind() <= ShiftRight::kKind && node[1];
  if (!is_binary) return kAnything;
  return arithmetic_range(node.kind(), range(node[0]), range(node[1]), dtype.bits);
}

}  // namespace tenon::analysis
