// The meaning of the kinds that work lane by lane.
#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

// Operands come as their dtype wraps or rounds them. The caller wraps or rounds the result.
using IntegerOp = uint64_t (*)(int64_t a, int64_t b, DType dtype);
using RealOp = double (*)(double a, double b);

uint64_t bits(int64_t value) { return static_cast<uint64_t>(value); }

bool is_less(int64_t a, int64_t b, DType dtype) {
  return dtype.is_signed() ? a < b : bits(a) < bits(b);
}

uint64_t quotient(int64_t a, int64_t b, DType dtype) {
  if (b == 0) throw Error("division by zero");
  if (!dtype.is_signed()) return bits(a) / bits(b);
  return b == -1 ? -bits(a) : bits(a / b);
}

uint64_t remainder(int64_t a, int64_t b, DType dtype) {
  return bits(a) - quotient(a, b, dtype) * bits(b);
}

uint64_t floor_quotient(int64_t a, int64_t b, DType dtype) {
  const bool was_rounded_up =
      dtype.is_signed() && (a < 0) != (b < 0) && remainder(a, b, dtype) != 0;
  return quotient(a, b, dtype) - (was_rounded_up ? 1 : 0);
}

int64_t shift(int64_t count, DType dtype) {
  if (count >= 0 && count < dtype.bits) return count;
  throw Error(fmt::format("a shift by {} is out of range for {}", count, dtype.scalar().name()));
}

uint64_t own_bits(int64_t value, DType dtype) {
  return bits(value) << (64 - dtype.bits) >> (64 - dtype.bits);
}

#define TENON_INTEGER(View, result)                                                              \
  case View::kKind:                                                                              \
    return [](int64_t a, [[maybe_unused]] int64_t b, [[maybe_unused]] DType dtype) -> uint64_t { \
      return result;                                                                             \
    }

constexpr IntegerOp integer_op(TenonKind kind) {
  switch (kind) {
    TENON_INTEGER(Add, bits(a) + bits(b));
    TENON_INTEGER(Sub, bits(a) - bits(b));
    TENON_INTEGER(Mul, bits(a) * bits(b));
    TENON_INTEGER(Div, quotient(a, b, dtype));
    TENON_INTEGER(Mod, remainder(a, b, dtype));
    TENON_INTEGER(FloorDiv, floor_quotient(a, b, dtype));
    TENON_INTEGER(FloorMod, bits(a) - floor_quotient(a, b, dtype) * bits(b));
    TENON_INTEGER(Min, is_less(a, b, dtype) ? a : b);
    TENON_INTEGER(Max, is_less(b, a, dtype) ? a : b);
    TENON_INTEGER(Eq, a == b);
    TENON_INTEGER(Ne, a != b);
    TENON_INTEGER(Lt, is_less(a, b, dtype));
    TENON_INTEGER(Le, !is_less(b, a, dtype));
    TENON_INTEGER(Gt, is_less(b, a, dtype));
    TENON_INTEGER(Ge, !is_less(a, b, dtype));
    TENON_INTEGER(And, a & b);
    TENON_INTEGER(Or, a | b);
    TENON_INTEGER(Not, a == 0);
    TENON_INTEGER(BitAnd, a & b);
    TENON_INTEGER(BitOr, a | b);
    TENON_INTEGER(BitXor, a ^ b);
    TENON_INTEGER(BitNot, dtype.is_bool() ? a ^ 1 : ~a);
    TENON_INTEGER(ShiftLeft, bits(a) << shift(b, dtype));
    TENON_INTEGER(ShiftRight,
                  dtype.is_signed() ? bits(a >> shift(b, dtype)) : bits(a) >> shift(b, dtype));
    TENON_INTEGER(Clz, std::countl_zero(own_bits(a, dtype)) - (64 - dtype.bits));
    TENON_INTEGER(Popcount, std::popcount(own_bits(a, dtype)));
    TENON_INTEGER(Abs, dtype.is_signed() && a < 0 ? -bits(a) : bits(a));
    default: return nullptr;
  }
}

#define TENON_REAL(View, result) \
  case View::kKind: return [](double a, [[maybe_unused]] double b) -> double { return result; }

constexpr RealOp real_op(TenonKind kind) {
  switch (kind) {
    TENON_REAL(Add, a + b);
    TENON_REAL(Sub, a - b);
    TENON_REAL(Mul, a * b);
    TENON_REAL(Div, a / b);
    TENON_REAL(Mod, std::fmod(a, b));
    TENON_REAL(Min, a < b ? a : b);
    TENON_REAL(Max, a > b ? a : b);
    TENON_REAL(Eq, a == b);
    TENON_REAL(Ne, a != b);
    TENON_REAL(Lt, a < b);
    TENON_REAL(Le, a <= b);
    TENON_REAL(Gt, a > b);
    TENON_REAL(Ge, a >= b);
    TENON_REAL(Abs, std::abs(a));
    TENON_REAL(Exp, std::exp(a));
    TENON_REAL(Exp2, std::exp2(a));
    TENON_REAL(Log, std::log(a));
    TENON_REAL(Log2, std::log2(a));
    TENON_REAL(Sqrt, std::sqrt(a));
    TENON_REAL(Rsqrt, 1 / std::sqrt(a));
    TENON_REAL(Sin, std::sin(a));
    TENON_REAL(Cos, std::cos(a));
    TENON_REAL(Tanh, std::tanh(a));
    TENON_REAL(Erf, std::erf(a));
    TENON_REAL(Sigmoid, 1 / (1 + std::exp(-a)));
    TENON_REAL(Floor, std::floor(a));
    TENON_REAL(Ceil, std::ceil(a));
    TENON_REAL(Trunc, std::trunc(a));
    TENON_REAL(Round, std::round(a));
    TENON_REAL(Nearbyint, std::nearbyint(a));
    TENON_REAL(Pow, std::pow(a, b));
    default: return nullptr;
  }
}

Cell rounded(double value, DType dtype) {
  if (dtype.is_bool()) return {value != 0 ? 1 : 0};
  return {.real = dtype.bits == 32 ? static_cast<float>(value) : round_to(dtype, value)};
}

Cell convert(Cell cell, DType from, DType to) {
  if (!from.is_float()) {
    if (!to.is_float()) return {to.wrap(cell.integer)};
    const long double exact =
        from.is_signed() ? static_cast<long double>(cell.integer) : bits(cell.integer);
    return rounded(to.bits == 32 ? static_cast<float>(exact) : static_cast<double>(exact), to);
  }
  if (to.is_float() || to.is_bool()) return rounded(cell.real, to);
  const double whole = std::trunc(cell.real);
  const double limit = std::ldexp(1.0, to.bits - (to.is_signed() ? 1 : 0));
  if (whole >= (to.is_signed() ? -limit : 0) && whole < limit) {
    return {whole < 0 ? static_cast<int64_t>(whole)
                      : static_cast<int64_t>(static_cast<uint64_t>(whole))};
  }
  throw Error(fmt::format("{} does not fit in {}, so C leaves this cast undefined", cell.real,
                          to.scalar().name()));
}

// The same as an instruction that knows its kind and scalar dtype, and so is several times quicker.
// None unless the node is one of these views.
template <DType kDType, typename View, typename... Others>
std::function<void(Thread&)> inlined(Node node, Slot result, Slot a, Slot b) {
  if (!node.is<View>()) {
    if constexpr (sizeof...(Others) != 0) return inlined<kDType, Others...>(node, result, a, b);
    return {};
  }
  return [=](Thread& thread) {
    Cell* const cells = thread.cells;
    if constexpr (kDType.is_float()) {
      constexpr RealOp kOperate = real_op(View::kKind);
      cells[result].real = static_cast<float>(kOperate(cells[a].real, cells[b].real));
    } else {
      constexpr IntegerOp kOperate = integer_op(View::kKind);
      cells[result].integer =
          kDType.wrap(static_cast<int64_t>(kOperate(cells[a].integer, cells[b].integer, kDType)));
    }
  };
}

std::function<void(Thread&)> common_operation(Node node, Slot result, Slot a, Slot b) {
  const DType dtype = node[0].dtype();
  if (dtype == kFloat32) return inlined<kFloat32, Add, Mul>(node, result, a, b);
  if (dtype == kInt32)
    return inlined<kInt32, Add, Sub, Mul, FloorDiv, FloorMod, Eq, Lt, Le>(node, result, a, b);
  if (dtype != kInt64) return {};
  return inlined<kInt64, Add, Sub, Mul, FloorDiv, FloorMod, Eq, Lt, Le>(node, result, a, b);
}

}  // namespace

std::optional<Slot> Translator::arithmetic(Node node) {
  if (node.is<Fma>()) return value(binary<Add>(binary<Mul>(node[0], node[1]), node[2]));
  const DType from = node[0].dtype();
  const DType to = node.dtype();
  const IntegerOp on_integers = from.is_float() ? nullptr : integer_op(node.kind());
  const RealOp on_reals = from.is_float() ? real_op(node.kind()) : nullptr;
  if (on_integers == nullptr && on_reals == nullptr && !node.is<Cast, Select>())
    return std::nullopt;
  const Slots operands = values(node.operands());
  const Slot a = operands.front();
  const Slot b = operands.back();
  const Slot result = reserve(to.lanes);
  const auto each_lane = [&](auto compute) {
    emit([=](Thread& thread) {
      Cell* const cells = thread.cells;
      for (int lane = 0; lane < to.lanes; ++lane) cells[result + lane] = compute(cells, lane);
    });
  };
  if (Action common = common_operation(node, result, a, b)) {
    emit(std::move(common));
  } else if (node.is<Cast>() && from.is_integer() && to.is_integer()) {
    each_lane([=](Cell* cells, int lane) { return Cell{to.wrap(cells[a + lane].integer)}; });
  } else if (node.is<Cast>()) {
    each_lane([=](Cell* cells, int lane) { return convert(cells[a + lane], from, to); });
  } else if (node.is<Select>()) {
    each_lane([=, chosen = operands[1]](Cell* cells, int lane) {
      return cells[(cells[a + lane % from.lanes].integer != 0 ? chosen : b) + lane];
    });
  } else if (on_reals != nullptr) {
    each_lane([=](Cell* cells, int lane) {
      return rounded(on_reals(cells[a + lane].real, cells[b + lane].real), to);
    });
  } else {
    each_lane([=](Cell* cells, int lane) {
      return Cell{to.wrap(static_cast<int64_t>(
          on_integers(cells[a + lane].integer, cells[b + lane].integer, from)))};
    });
  }
  return result;
}

}  // namespace tenon::interpreter
