#include <algorithm>
#include <tenon/analysis/simplify.hpp>
#include <unordered_set>

#include <tenon/draft/divisors.hpp>

namespace tenon::analysis {
namespace {

Node literal(Wide value, DType dtype) { return integer(static_cast<int64_t>(value), dtype); }

// An operation on two integer literals; none if it fails or is not one that this knows.
Node fold(Node node) {
  const DType dtype = node.dtype();
  const Wide a = value_of(node[0]);
  const Wide b = value_of(node[1]);
  const auto bits = static_cast<uint64_t>(a);
  if (node.is<Div, Mod, FloorDiv, FloorMod>() && b == 0) return {};
  if (node.is<ShiftLeft, ShiftRight>() && (b < 0 || b >= dtype.bits)) return {};
  switch (node.kind()) {
    case Add::kKind: return literal(a + b, dtype);
    case Sub::kKind: return literal(a - b, dtype);
    case Mul::kKind: return literal(bits * static_cast<uint64_t>(b), dtype);
    case Div::kKind: return literal(a / b, dtype);
    case Mod::kKind: return literal(a % b, dtype);
    case FloorDiv::kKind: return literal(floor_div(a, b), dtype);
    case FloorMod::kKind: return literal(a - floor_div(a, b) * b, dtype);
    case BitAnd::kKind: return literal(a & b, dtype);
    case BitOr::kKind: return literal(a | b, dtype);
    case BitXor::kKind: return literal(a ^ b, dtype);
    case ShiftLeft::kKind: return literal(bits << b, dtype);
    case ShiftRight::kKind: return literal(a >> b, dtype);
    default: return {};
  }
}

class Simplifier {
 public:
  explicit Simplifier(Bounds& bounds) : bounds_(bounds) {}

  Node operator()(Node node) {
    switch (node.kind()) {
      case Var::kKind: return variable(node);
      case Buffer::kKind: return view(node);
      case Seq::kKind: {
        const Bounds::Scope scope(bounds_);
        return map_operands(node, *this);
      }
      case Let::kKind: return bind(node.with_operand(Let::Slot::value, (*this)(node[1])));
      case For::kKind: return loop(For(node));
      case Axis::kKind:
      case LaunchThread::kKind: return binder(node);
      case If::kKind:
      case IfThenElse::kKind: return branch(node);
      case And::kKind:
      case Or::kKind: return node.dtype() == kBool ? logic(node) : map_operands(node, *this);
      case Assert::kKind: return claim(map_operands(node, *this));
      case Evaluate::kKind:
        node = map_operands(node, *this);
        return is_droppable(node[0]) ? seq() : node;
      default: break;
    }
    if (node.size() == 0) return node;
    const At at(node.location());
    if (node.is<Add, Sub, Mul, Cast>() && is_index_type(node.dtype())) return sum(parts(node));
    return operation(map_operands(node, *this));
  }

  void keep(Node buffer) { replacements_[buffer] = buffer; }

 private:
  bool is_droppable(Node expression) { return bounds_.purity(expression) != Purity::kEffects; }

  Node variable(Node node) {
    const auto found = replacements_.find(node);
    if (found != replacements_.end()) return found->second;
    return node.dtype().is_integer() ? constant_or(node) : node;
  }

  // First met where it is declared; every later mention must give the same buffer.
  Node view(Node node) {
    if (const auto found = replacements_.find(node); found != replacements_.end()) {
      return found->second;
    }
    const Node result = map_operands(node, *this);
    return replacements_[node] = result;
  }

  Node bind(Node binding) {
    const Node value = binding[1];
    if (value.is<Int, Float, Var>() && value.type() == binding[0].type()) {
      replacements_[binding[0]] = value;
    }
    bounds_.enter(binding);
    return binding;
  }

  Node binder(Node node) {
    Nodes operands = node.operands();
    const size_t body = node.is<LaunchThread>() ? LaunchThread::Slot::body : operands.size();
    for (size_t index = 1; index < body; ++index) operands[index] = (*this)(operands[index]);
    bounds_.enter(node.with_operands(operands));
    if (body < operands.size()) operands[body] = (*this)(operands[body]);
    return node.with_operands(operands);
  }

  Node loop(For node) {
    const At at(node.location());
    const Node start = (*this)(node.start());
    const Node stop = (*this)(node.stop());
    const bool may_go = is_droppable(start) && is_droppable(stop) && !node.annotations() &&
                        node.mode().text() != "thread_binding";
    const Interval trips = bounds_.difference(stop, start);
    if (may_go && trips.hi <= 0) return seq();
    if (may_go && trips.is_point() && trips.lo == 1) {
      const Node only = bind(let(node.var(), start));
      return seq({only, (*this)(node.body())});
    }
    const Bounds::Scope scope(bounds_);
    bounds_.bind_counter(node.var(), start, stop);
    if (node.mode().text() == "vectorized") lanes_.insert(node.var());
    const Node body = (*this)(node.body());
    if (may_go && body.size() == 0) return seq();
    return node.with_operands({node.var(), start, stop, body});
  }

  Node assuming(Node condition, bool holds, Node node) {
    const Bounds::Scope scope(bounds_);
    bounds_.assume(condition, holds);
    return (*this)(node);
  }

  Node branch(Node node) {
    const Node condition = (*this)(node[0]);
    if (condition.is<Int>()) {
      const Node taken = node[condition.integer() != 0 ? 1 : 2];
      return taken ? (*this)(taken) : seq();
    }
    const Node then = assuming(condition, true, node[1]);
    Node otherwise = assuming(condition, false, node[2]);
    if (node.is<If>() && otherwise.size() == 0) {
      if (then.size() == 0 && is_droppable(condition)) return seq();
      otherwise = {};
    }
    return node.with_operands({condition, then, otherwise});
  }

  Node claim(Node node) {
    if (node[0].constant() == 1) return seq();
    bounds_.assume(node[0]);
    return node;
  }

  Node logic(Node node) {
    const int64_t neutral = node.is<And>() ? 1 : 0;
    const Node a = (*this)(node[0]);
    if (a.is<Int>()) return a.integer() == neutral ? (*this)(node[1]) : a;
    const Node b = assuming(a, node.is<And>(), node[1]);
    if (b.constant() == neutral) return a;
    return b.is<Int>() && is_droppable(a) ? b : node.with_operands({a, b});
  }

  // A sum with its atoms simplified.
  Node parts(Node node) {
    if (!node.is<Add, Sub>() && !(node.is<Mul>() && node[1].is<Int>())) {
      return node.is<Mul, Cast>() ? operation(map_operands(node, *this)) : (*this)(node);
    }
    return map_operands(node, [&](Node part) { return parts(part); });
  }

  Node sum(Node node) {
    if (!is_droppable(node)) return node;
    Affine form = bounds_.affine(node);
    while (recombine(form)) {
    }
    return to_expression(form, node.dtype());
  }

  // x // c * c + x % c is x. Loops that were fused and then flattened are full of it.
  bool recombine(Affine& form) {
    for (const Term& rest : form.terms) {
      if (!rest.atom.is<FloorMod>() || !rest.atom[1].is<Int>()) continue;
      for (const Term& whole : form.terms) {
        if (!whole.atom.is<FloorDiv>() || whole.atom[1] != rest.atom[1] ||
            whole.factor != rest.factor * rest.atom[1].integer() ||
            !equal(whole.atom[0], rest.atom[0])) {
          continue;
        }
        const Affine both{{std::min(rest, whole, by_rank), std::max(rest, whole, by_rank)}, 0};
        form = form.plus(bounds_.exact(rest.atom[0]), rest.factor).plus(both, -1);
        return true;
      }
    }
    return false;
  }

  static bool by_rank(const Term& a, const Term& b) { return a.rank < b.rank; }

  // What depends on the coarse part alone is the same in all lanes of a vector.
  std::optional<SplitForm> split_off_lanes(const Affine& form, int64_t multiple) {
    return split_form(form, multiple, bounds_,
                      [&](const Term& term) { return lanes_.contains(term.atom); });
  }

  // With 4 lanes, `i * 4 + lane < 64` is `i * 4 < 64`.
  Node comparison(Node node) {
    const DType dtype = node[0].dtype();
    for (const size_t side : {0, 1}) {
      const Affine value = bounds_.exact(node[side]);
      Affine excess = value.plus(bounds_.exact(node[1 - side]), -1);
      if (node.is<Le, Gt>() == (side == 0)) --excess.constant;  // the answer now turns at 0
      const std::optional<SplitForm> split = split_off_lanes(excess, 0);
      if (!split) continue;
      const Affine first_lane = value.plus(split->fine, -1);
      if (first_lane.terms.size() < value.terms.size() && bounds_.range(first_lane).fits(dtype))
        return node.with_operand(side, to_expression(first_lane, dtype));
    }
    return node;
  }

  // Takes the multiples of a positive constant divisor out of the dividend.
  Node division(Node node) {
    const DType dtype = node.dtype();
    const Wide divisor = node[1].integer();
    const bool is_quotient = node.is<Div, FloorDiv>();
    const bool may_be_negative = bounds_.range(node[0]).lo < 0;
    if (node.is<Div, Mod>() && may_be_negative) return node;
    if (const FloorDiv inner{node[0]}; is_quotient && inner.b().constant() > 0) {
      const Wide product = divisor * inner.b().integer();
      if (Interval::of(dtype).contains(product)) {
        return division(binary<FloorDiv>(inner.a(), literal(product, dtype)));
      }
    }
    const Affine dividend = bounds_.exact(node[0]);
    Affine whole{{}, floor_div(dividend.constant, divisor)};
    Affine rest{{}, dividend.constant - whole.constant * divisor};
    for (const Term& term : dividend.terms) {
      if (term.factor % divisor == 0) {
        whole.terms.push_back({term.atom, term.rank, term.factor / divisor});
      } else {
        rest.terms.push_back(term);
      }
    }
    const Interval range = bounds_.range(rest);
    if (const Wide bucket = floor_div(range.lo, divisor); bucket == floor_div(range.hi, divisor)) {
      whole.constant += bucket;
      rest.constant -= bucket * divisor;
      return to_expression(is_quotient ? whole : rest, dtype);
    }
    if (const std::optional<SplitForm> split = split_off_lanes(dividend, node[1].integer()))
      return (*this)(split->divided(node[1].integer(), is_quotient, dtype));
    // A dividend that turns negative would need the slower kind of division.
    if (whole.terms.empty() || !range.fits(dtype) || (range.lo < 0 && !may_be_negative)) {
      return node;
    }
    const Node remainder = to_expression(rest, dtype);
    if (!is_quotient) return binary<FloorMod>(remainder, node[1]);
    return sum(to_expression(whole, dtype) + binary<FloorDiv>(remainder, node[1]));
  }

  Node constant_or(Node node) {
    const Interval range = bounds_.range(node);
    return range.is_point() ? literal(range.lo, node.dtype()) : node;
  }

  Node vector_operation(Node node) {
    const Node a = node[0];
    const Node b = node[1];
    const int lanes = node.dtype().lanes;
    if (node.is<Ramp>() && b.constant() == 0) return broadcast(a, lanes);
    if (!node.is<Add, Sub, Mul>() || !a.is<Ramp, Broadcast>() || !b.is<Ramp, Broadcast>() ||
        !is_index_type(node.dtype().scalar()) || !is_droppable(node)) {
      return node;
    }
    if (node.is<Mul>() && a.is<Ramp>() && b.is<Ramp>()) return node;
    const auto step = [](Node of) { return of.is<Ramp>() ? of[1] : integer(0, of[0].dtype()); };
    const Node stride = !node.is<Mul>() ? make(node.kind(), {step(a), step(b)})
                        : a.is<Ramp>()  ? step(a) * b[0]
                                        : a[0] * step(b);
    const Node base = make(node.kind(), {a[0], b[0]});
    return vector_operation(make(Ramp::kKind, {sum(base), sum(stride), integer(lanes)}));
  }

  // The node's operands are simplified already.
  Node operation(Node node) {
    if (node.kind() < Add::kKind || node.kind() > Ramp::kKind) return node;
    const DType dtype = node.dtype();
    if (dtype.lanes != 1) return vector_operation(node);
    if (!is_droppable(node)) return node;
    if (node.is<Select>() && node[0].is<Int>()) return node[node[0].integer() != 0 ? 1 : 2];
    if (!dtype.is_integer() && !dtype.is_bool()) return node;
    if (node.is<Cast>() && node[0].is<Int>()) return integer(node[0].integer(), dtype);
    if (node.is<Not>() && node[0].is<Not>()) return node[0][0];
    if (node.size() == 2 && node[0].is<Int>() && node[1].is<Int>()) {
      if (const Node folded = fold(node)) return folded;
    }
    if (node.is<Min, Max>()) {
      const Interval excess = bounds_.difference(node[0], node[1]);
      if (excess.hi <= 0 || excess.lo >= 0) return node[(excess.hi <= 0) == node.is<Min>() ? 0 : 1];
    }
    if (node.is<Div, Mod, FloorDiv, FloorMod>() && is_index_type(dtype) && node[1].constant() > 0) {
      node = division(node);
    }
    node = constant_or(node);
    const bool may_split =
        !lanes_.empty() && node.is<Lt, Le, Gt, Ge>() && is_index_type(node[0].dtype());
    return may_split ? comparison(node) : node;
  }

  Bounds& bounds_;
  Substitution replacements_;
  std::unordered_set<Node> lanes_;  // the counters of vectorized loops
};

// Walks backwards, so that a binding's uses are all known by the time it is reached.
class DeadBindings {
 public:
  explicit DeadBindings(Bounds& bounds) : bounds_(bounds) {}

  Node sweep(Node node) {
    if (!node.is<Seq>() && !has_body(node)) {
      note(node);
      return node;
    }
    note_attrs(node);
    Nodes operands = node.operands();
    for (size_t index = operands.size(); index-- > 0;) {
      operands[index] = node.is<Seq>() && is_dead(operands[index]) ? seq() : sweep(operands[index]);
    }
    return node.with_operands(operands);
  }

 private:
  static bool has_body(Node node) {
    return std::any_of(node.begin(), node.end(), [](Node part) { return part.is<Seq>(); });
  }

  bool is_dead(Node node) {
    if (!node.is<Let, DeclBuffer>() || used_.contains(node[0])) return false;
    return node.is<DeclBuffer>() || bounds_.purity(node[1]) != Purity::kEffects;
  }

  void note(Node node) {
    if (node.is<Var, Buffer>() && !used_.insert(node).second) return;
    note_attrs(node);
    for (const Node part : node) note(part);
  }

  void note_attrs(Node node) {
    for (const TenonAttr& entry : std::span(node.view().attrs, node.view().attr_count)) {
      note(Node(entry.value));
    }
  }

  Bounds& bounds_;
  std::unordered_set<Node> used_;
};

}  // namespace

Node simplify(Node expression, Bounds& bounds) {
  Simplifier simplifier(bounds);
  visit(expression, [&](Node node) {
    if (node.is<Buffer>()) simplifier.keep(node);
  });
  return simplifier(expression);
}

Func simplify(Func function) {
  Bounds bounds(function);
  Simplifier simplifier(bounds);
  for (const Node param : function.params()) {
    if (param.is<Buffer>()) simplifier.keep(param);
  }
  const Node body = DeadBindings(bounds).sweep(simplifier(function.body()));
  return Func(function.with_operand(Func::Slot::body, body));
}

}  // namespace tenon::analysis
