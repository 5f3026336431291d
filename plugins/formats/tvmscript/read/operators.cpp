// Python's operators: on bare numbers by Python's rules, on anything else by TVM's.
#include <algorithm>
#include <cmath>

#include "tvmscript/read/value.hpp"

namespace tenon::tvmscript {
namespace {

constexpr std::pair<std::string_view, TenonKind> kOperators[] = {
    {"+", Add::kKind},        {"-", Sub::kKind},        {"*", Mul::kKind},
    {"/", Div::kKind},        {"//", FloorDiv::kKind},  {"%", FloorMod::kKind},
    {"**", Pow::kKind},       {"==", Eq::kKind},        {"!=", Ne::kKind},
    {"<", Lt::kKind},         {"<=", Le::kKind},        {">", Gt::kKind},
    {">=", Ge::kKind},        {"and", And::kKind},      {"or", Or::kKind},
    {"&", BitAnd::kKind},     {"|", BitOr::kKind},      {"^", BitXor::kKind},
    {"<<", ShiftLeft::kKind}, {">>", ShiftRight::kKind}};

bool compares(TenonKind kind) { return kind >= Eq::kKind && kind <= Ge::kKind; }
bool divides(TenonKind kind) { return kind >= Div::kKind && kind <= FloorMod::kKind; }

template <typename Number>
Value compare(TenonKind kind, Number a, Number b) {
  const bool results[] = {a == b, a != b, a<b, a <= b, a> b, a >= b};
  return Value::of_integer(results[kind - Eq::kKind] ? 1 : 0, Value::kBool);
}

BigInt product(BigInt a, BigInt b) {
  BigInt result = 0;
  const bool overflows = __builtin_mul_overflow(a, b, &result);
  return Value::of_integer(overflows ? BigInt{1} << 65 : result).integer;
}

BigInt power(BigInt base, BigInt exponent) {
  // Past this only 0, 1 and -1 fit, and for them only the parity counts.
  if (exponent > 66) exponent = 66 + exponent % 2;
  BigInt result = 1;
  for (; exponent > 0; --exponent) result = product(result, base);
  return result;
}

BigInt fold_integers(TenonKind kind, BigInt a, BigInt b) {
  const auto floor_quotient = [&] { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  if ((kind == ShiftLeft::kKind || kind == ShiftRight::kKind) && b < 0) {
    throw Error("a shift count cannot be negative");
  }
  switch (kind) {
    case Add::kKind: return a + b;
    case Sub::kKind: return a - b;
    case Mul::kKind: return product(a, b);
    case FloorDiv::kKind: return floor_quotient();
    case FloorMod::kKind: return a - floor_quotient() * b;
    case Pow::kKind: return power(a, b);
    case BitAnd::kKind: return a & b;
    case BitOr::kKind: return a | b;
    case BitXor::kKind: return a ^ b;
    case ShiftLeft::kKind: return product(a, BigInt{1} << std::min<BigInt>(b, 66));
    default: return a >> std::min<BigInt>(b, 66);
  }
}

double fold_reals(TenonKind kind, double a, double b) {
  switch (kind) {
    case Add::kKind: return a + b;
    case Sub::kKind: return a - b;
    case Mul::kKind: return a * b;
    case Div::kKind: return a / b;
    case FloorDiv::kKind: return std::floor(a / b);
    case FloorMod::kKind: return a - std::floor(a / b) * b;
    case Pow::kKind: return std::pow(a, b);
    default: throw Error("this operator takes only integers");
  }
}

Value fold(TenonKind kind, const Value& a, const Value& b) {
  if (kind == And::kKind) return a.as_double() != 0 ? b : a;
  if (kind == Or::kKind) return a.as_double() != 0 ? a : b;
  if (divides(kind) && b.as_double() == 0) throw Error("this divides by zero");
  const bool is_real = a.tag == Value::kFloat || b.tag == Value::kFloat || kind == Div::kKind ||
                       (kind == Pow::kKind && b.integer < 0);
  if (compares(kind)) {
    return is_real ? compare(kind, a.as_double(), b.as_double())
                   : compare(kind, a.integer, b.integer);
  }
  if (is_real) return Value::of_real(fold_reals(kind, a.as_double(), b.as_double()));
  return Value::of_integer(fold_integers(kind, a.integer, b.integer));
}

// The bare number in the other side's dtype, if that leaves its value alone.
Node in_dtype_of(const Value& number, Node other) {
  const Node alone = as_expr(number);
  const DType dtype = other.dtype().scalar();
  if (dtype.is_float()) return literal(number, dtype);
  if (dtype.is_bool() && number.tag == Value::kInt && number.integer >= 0 && number.integer <= 1)
    return literal(number, dtype);
  const bool fits = number.tag != Value::kFloat && dtype.is_integer() &&
                    dtype.wrap(alone.integer()) == alone.integer() &&
                    (number.integer < 0 ? dtype.is_signed() : number.integer <= INT64_MAX);
  return fits ? literal(number, dtype) : alone;
}

}  // namespace

bool works_on_bits(TenonKind kind) {
  return kind == BitAnd::kKind || kind == BitOr::kKind || kind == BitXor::kKind ||
         kind == ShiftLeft::kKind || kind == ShiftRight::kKind;
}

void adapt_bare_number(std::span<Node> sides, const Value& a, const Value& b) {
  if (a.is_bare() && !b.is_bare()) sides[0] = in_dtype_of(a, sides[1]);
  if (b.is_bare() && !a.is_bare()) sides[1] = in_dtype_of(b, sides[0]);
}

Value apply_binary(std::string_view symbol, const Value& a, const Value& b, Dialect dialect) {
  const bool divides_integers = dialect == Dialect::kV10;
  const auto* found = std::find_if(std::begin(kOperators), std::end(kOperators),
                                   [&](const auto& entry) { return entry.first == symbol; });
  if (found == std::end(kOperators)) throw Error(fmt::format("unknown operator '{}='", symbol));
  const TenonKind kind = found->second;
  if (kind == Div::kKind && divides_integers && a.tag == Value::kInt && b.tag == Value::kInt &&
      b.integer != 0) {
    if (a.integer % b.integer != 0) {
      warn(current_location(), "in the dialect v0.10 this '/' drops the fraction; v0.18 keeps it");
    }
    return Value::of_integer(a.integer / b.integer);
  }
  if (a.is_bare() && b.is_bare()) return fold(kind, a, b);
  if (kind == And::kKind || kind == Or::kKind) {
    Node sides[] = {as_condition(a), as_condition(b)};
    promote(sides);
    return make(kind, {sides[0], sides[1]});
  }
  Node sides[] = {as_expr(a), as_expr(b)};
  // v0.26 reads `half < 0.1` in float32, though not `0.1 > half` or `half == 0.1`.
  const bool widens = dialect == Dialect::kV26 && kind >= Lt::kKind && b.tag == Value::kFloat;
  if (works_on_bits(kind) || (compares(kind) && !widens)) adapt_bare_number(sides, a, b);
  promote(sides);
  const Node left = refined(sides[0], a);
  const Node right = refined(sides[1], b);
  if (kind == Div::kKind && left.dtype().is_integer() && !divides_integers) {
    throw Error(
        "'/' on integers is ambiguous: write //, or T.truncdiv, or choose the dialect v0.10");
  }
  if (left.dtype().is_float() && (kind == FloorDiv::kKind || kind == FloorMod::kKind)) {
    const Node quotient = make(Floor::kKind, {binary<Div>(left, right)});
    return kind == FloorDiv::kKind ? quotient : binary<Sub>(left, binary<Mul>(quotient, right));
  }
  return make(kind, {left, right});
}

Value apply_unary(std::string_view symbol, const Value& a) {
  if (a.is_bare()) {
    if (symbol == "not") return Value::of_integer(a.as_double() == 0 ? 1 : 0, Value::kBool);
    if (symbol == "~") return fold(BitXor::kKind, a, Value::of_integer(-1));
    return fold(Mul::kKind, a, Value::of_integer(symbol == "-" ? -1 : 1));
  }
  if (symbol == "not") return make(Not::kKind, {as_condition(a)});
  const Node operand = as_expr(a);
  if (symbol == "+") return operand;
  if (symbol == "~") return make(BitNot::kKind, {operand});
  if (!is_numeric(operand.dtype())) throw mismatch(a, "a number");
  return operand.is<Float>() ? real(-operand.real(), operand.dtype()) : operand * -1;
}

}  // namespace tenon::tvmscript
