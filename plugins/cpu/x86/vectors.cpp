#include "c/x86.hpp"

#include <fmt/core.h>

namespace tenon::c {
namespace {

std::string family(DType vector) {
  return vector.bytes() == 16 ? "_mm" : fmt::format("_mm{}", vector.bytes() * 8);
}

std::string in_register(DType vector, std::string_view value) {
  if (vector.bytes() == 4) return fmt::format("_mm_cvtsi32_si128((int){})", value);
  if (vector.bytes() == 8) return fmt::format("_mm_cvtsi64_si128((long long){})", value);
  const std::string_view suffix = !vector.is_float() ? "i" : vector.bits == 64 ? "d" : "";
  return fmt::format("(__m{}{}){}", vector.bytes() * 8, suffix, value);
}

std::string lane_suffix(DType vector) {
  if (vector.is_float()) return vector.bits == 32 ? "ps" : "pd";
  return fmt::format("ep{}{}", vector.is_signed() ? 'i' : 'u', vector.bits);
}

std::string convert(DType to, DType from, int vector_bytes) {
  if (to.is_float() || from.is_float() || to.is_bool() || to.bits == from.bits) return {};
  const std::string value = in_register(from, "a");
  if (to.bits > from.bits) {
    if (to.bytes() < 16 || from.bytes() < 4) return {};
    return fmt::format("{}_cvt{}_epi{}({})", family(to), lane_suffix(from), to.bits, value);
  }
  if (from.bytes() < 16 || to.bytes() < 4) return {};
  std::string narrow;
  if (vector_bytes == 64) {
    narrow = fmt::format("{}_cvtepi{}_epi{}({})", family(from), from.bits, to.bits, value);
  } else if (from.bits == 32 && from.lanes == 8 && to.bits == 8) {
    narrow = fmt::format(
        "_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(\n"
        "      _mm256_shuffle_epi8({}, _mm256_set1_epi32(0x0C080400)),\n"
        "      _mm256_setr_epi32(0, 4, 0, 0, 0, 0, 0, 0)))",
        value);
  } else {
    return {};
  }
  return to.bytes() >= 16 ? narrow : fmt::format("_mm_cvtsi128_si{}({})", to.bytes() * 8, narrow);
}

}  // namespace

std::string x86_expression(const c_printer::Operation& operation, int vector_bytes) {
  const DType type = operation.operand;
  if (type.bytes() > vector_bytes || operation.result.bytes() > vector_bytes) return {};
  if (operation.kind == Cast::kKind) return convert(operation.result, type, vector_bytes);
  if (type.bytes() < 16) return {};
  const auto instruction = [&](std::string_view name, std::string_view operands) {
    c_printer::Codes values;
    for (const char operand : operands) values.push_back({in_register(type, {&operand, 1})});
    return c_printer::call_code(fmt::format("{}_{}_{}", family(type), name, lane_suffix(type)),
                                values)
        .text;
  };
  switch (operation.kind) {
    case Min::kKind:
    case Max::kKind:
      // For a NaN or a tie these give the second operand, as the IR does.
      if (type.is_integer() && type.bits == 64 && vector_bytes < 64) return {};
      return instruction(operation.kind == Min::kKind ? "min" : "max", "ab");
    case Fma::kKind: return instruction("fmadd", "abc");
    case Sqrt::kKind: return instruction("sqrt", "a");
    default: return {};
  }
}

}  // namespace tenon::c
