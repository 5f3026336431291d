#include "loop_view.hpp"

#include <algorithm>

namespace tenon::analysis::detail {
namespace {

Wide gcd(Wide a, Wide b) { return b == 0 ? magnitude(a) : gcd(b, a % b); }

Wide width(Interval a, Interval b) { return std::max(a.hi, b.hi) - std::min(a.lo, b.lo) + 1; }

// Whether the two offsets can be equal only where their leaders are.
bool pins_leader(const Motion& a, const Motion& b) {
  if (!a.is_known || !b.is_known || !a.fixed.plus(b.fixed, -1).is_zero()) return false;
  if (a.row.atom || b.row.atom) {
    return a.row.atom && b.row.atom && a.row.rank == b.row.rank && a.row.factor == b.row.factor;
  }
  // Offsets that may wrap differ as their forms do, as long as those are within one period.
  for (const Wide period : {a.period, b.period}) {
    if (period != 0 && width(a.whole, b.whole) > period) return false;
  }
  if (a.whole.hi < b.whole.lo || b.whole.hi < a.whole.lo) return true;
  if (a.stride != b.stride) return false;
  const Wide step = magnitude(a.stride);
  if (width(a.inner, b.inner) <= step) return true;
  // Columns: the leader moves within a row, and all else by whole rows.
  const Interval moved = Interval{0, width(a.counts, b.counts) - 1} * Interval{step, step};
  const Wide narrow = width(a.narrow, b.narrow);
  return narrow <= step && moved.hi + narrow <= gcd(a.wide, b.wide);
}

// Whether equal offsets have equal digits, enough of them to give their bases, and those the
// counter. `axes` is how many of the two footprints' axes can be compared.
bool digits_pin_counter(const Footprint& a, const Footprint& b, size_t axes) {
  Node mine;
  Node theirs;
  Wide known = 1;  // the bases are equal modulo this
  for (size_t round = 0; round < a.digits.size(); ++round) {
    for (const DigitMotion& x : a.digits) {
      for (const DigitMotion& y : b.digits) {
        const Digit& digit = x.digit;
        if (x.axis >= axes || x.axis != y.axis || digit.low != known || y.digit.low != known ||
            digit.high != y.digit.high || !pins_leader(x.offset, y.offset)) {
          continue;
        }
        if (mine && !(equal(mine, digit.base) && equal(theirs, y.digit.base))) continue;
        mine = digit.base;
        theirs = y.digit.base;
        known = digit.high;
        if (known == 0 || width(x.base_values, y.base_values) <= known)
          return pins_leader(x.base, y.base);
      }
    }
  }
  return false;
}

bool are_apart(const Footprint& a, const Footprint& b) {
  if (&a == &b && a.keeps_own_order) return true;
  // Within one buffer, elements differ if any of their indices do.
  const bool share_buffer = a.access.site[0] == b.access.site[0];
  const size_t axes = std::min({a.axes.size(), b.axes.size(), share_buffer ? SIZE_MAX : 1});
  for (size_t axis = 0; axis < axes; ++axis) {
    if (pins_leader(a.axes[axis], b.axes[axis])) return true;
  }
  return digits_pin_counter(a, b, axes);
}

}  // namespace

LoopView::LoopView(For loop, Bounds& bounds) : counter_(loop.var()), bounds_(bounds) {
  visit(loop, [&](Node node) {
    if (node.is<Allocate>() && !node.attr("offset")) private_.insert(node[0]);
    if (node.is<MatchBuffer>()) visit(node[0], [&](Node part) { inside_.insert(part); });
    if (node.is<For, Let, Axis, LaunchThread, Allocate>() || node.kind() >= TENON_CORE_KIND_COUNT) {
      for (size_t index = 0; index < node.size(); ++index) {
        const TenonField* field = field_of_operand(node.info(), index);
        if (field != nullptr && (field->flags & TENON_FIELD_DEF) != 0) inside_.insert(node[index]);
      }
    }
    return !node.is<Store, Buffer>();
  });
}

Footprint LoopView::footprint(const MemoryAccess& access) {
  Footprint print{access, {}, {}};
  const Node site = access.site;
  const Buffer buffer(site.is<Load, Store>() ? site[0] : Node());
  if (access.offset && !inside_.contains(access.base)) {
    const Wide period = access.period == 0 ? 0 : Wide{buffer.dtype().bytes()} << access.period;
    add_axis({*access.offset, access.reach, period}, print);
  } else {
    print.axes.emplace_back();
  }
  const Nodes indices = site.operands(site.is<Store>() ? 2 : 1);
  if (buffer.shape().size() > 1 && !buffer.strides() &&
      std::all_of(buffer.begin(), buffer.end(), [&](Node part) { return is_invariant(part); })) {
    for (const Node index : indices) {
      if (index.dtype().lanes == 1) add_axis(position_of(index), print);
    }
  }
  return print;
}

LoopView::Position LoopView::position_of(Node index) {
  const Affine form = bounds_.affine(index);
  const bool may_wrap = !bounds_.range(form).fits(index.dtype());
  return {bounds_.through_lets(form), {}, may_wrap ? Wide{1} << index.dtype().bits : 0};
}

void LoopView::add_axis(const Position& position, Footprint& print) {
  for (const Term& term : position.form.terms) {
    const Digit digit = digit_of(term.atom);
    if (digit.base == term.atom || is_invariant(term.atom)) continue;
    print.digits.push_back({print.axes.size(), digit, bounds_.range(digit.base),
                            motion(position, term.atom),
                            motion(position_of(digit.base), counter_)});
  }
  print.axes.push_back(motion(position, counter_));
}

Motion LoopView::motion(const Position& position, Node leader) {
  Motion result;
  result.counts = bounds_.range(leader);
  result.period = position.period;
  Affine inner{{}, position.form.constant};
  for (const Term& term : position.form.terms) {
    if (term.atom == leader) {
      result.stride = term.factor;
    } else if (is_invariant(term.atom)) {
      result.fixed.terms.push_back(term);
    } else if (leader == counter_ && !result.row.atom && row_length(term.atom)) {
      result.row = term;
    } else {
      inner.terms.push_back(term);
    }
  }
  result.inner = bounds_.range(inner) + position.reach;
  if (const Node row = result.row.atom) {
    const Affine length = bounds_.exact(row_length(row));
    // An inner loop's bound may be known by the length's name, or by its value.
    const auto has_room = [&](const Affine& form) {
      const Affine room = Affine().plus(form, result.row.factor).plus(inner, -1);
      return bounds_.range(room).lo > position.reach.hi;
    };
    const Interval product = bounds_.range(row[0]) * bounds_.range(row[1]);
    // No row that is really accessed lies as far as 2^63 away.
    const bool is_exact =
        row.dtype().bits == 64 || (position.period == 0 && product.fits(row.dtype()));
    result.is_known = is_exact && result.stride == 0 && result.inner.lo >= 0 &&
                      (has_room(bounds_.through_lets(length)) || has_room(length));
    return result;
  }
  result.whole = result.inner + result.counts * Interval{result.stride, result.stride};
  Affine narrow{{}, inner.constant};
  for (const Term& term : inner.terms) {
    if (magnitude(term.factor) > magnitude(result.stride)) {
      result.wide = gcd(result.wide, term.factor);
    } else {
      narrow.terms.push_back(term);
    }
  }
  result.narrow = bounds_.range(narrow) + position.reach;
  result.is_known = true;
  return result;
}

// An atom that is no digit is its own base.
Digit LoopView::digit_of(Node atom) {
  if (!atom.is<FloorDiv, FloorMod>() || !is_invariant(atom[1])) return {atom};
  Digit digit = digit_of(atom[0]);
  Wide edge = 0;
  if (atom[1].is<Int>()) {
    edge = digit.low * value_of(atom[1]);
    const bool divides = digit.high == 0 || (digit.high > 0 && edge > 0 && digit.high % edge == 0);
    if (digit.low < 0 || edge <= 1 || edge > INT64_MAX || !divides) return {atom};
  } else {
    const Affine divisor = bounds_.affine(atom[1]);
    if (digit.base != atom[0] || divisor.terms.size() != 1 || divisor.constant != 0 ||
        divisor.terms[0].factor != 1) {
      return {atom};
    }
    edge = -1 - Wide{divisor.terms[0].rank};
  }
  (atom.is<FloorDiv>() ? digit.low : digit.high) = edge;
  return digit;
}

bool LoopView::are_all_apart(std::vector<const Footprint*> prints, int64_t& comparisons) {
  const auto bytes = [](const Footprint* print) -> const Motion& { return print->axes[0]; };
  // Plain ranges from one origin meet only their neighbours in order.
  const bool is_ordered = std::all_of(prints.begin(), prints.end(), [&](const Footprint* each) {
    return bytes(each).is_known && !bytes(each).row.atom && bytes(each).period == 0 &&
           bytes(each).fixed.plus(bytes(prints[0]).fixed, -1).is_zero();
  });
  std::sort(prints.begin(), prints.end(),
            [&](auto* a, auto* b) { return bytes(a).whole.lo < bytes(b).whole.lo; });
  for (size_t first = 0; first < prints.size(); ++first) {
    const Footprint* a = prints[first];
    for (const Footprint* b : std::span(prints).subspan(first)) {
      if (is_ordered && bytes(b).whole.lo > bytes(a).whole.hi) break;
      if (--comparisons < 0 || ((a->access.writes || b->access.writes) && !are_apart(*a, *b)))
        return false;
    }
  }
  return true;
}

bool LoopView::is_invariant(Node expression) {
  bool varies = bounds_.purity(expression) != Purity::kPure;
  visit(expression, [&](Node node) { varies = varies || inside_.contains(node); });
  return !varies;
}

// The n of `counter * n`.
Node LoopView::row_length(Node atom) {
  if (!atom.is<Mul>()) return {};
  for (const size_t side : {0, 1}) {
    const Affine form = bounds_.through_lets(bounds_.exact(atom[side]));
    const bool is_counter = form.constant == 0 && form.terms.size() == 1 &&
                            form.terms[0].atom == counter_ && form.terms[0].factor == 1;
    if (is_counter && is_invariant(atom[1 - side])) return atom[1 - side];
  }
  return {};
}

}  // namespace tenon::analysis::detail
