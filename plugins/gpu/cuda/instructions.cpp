// Instructions that CUDA C++ has no function for. Registers are copied in and out with memcpy,
// which costs nothing and is right whatever the arrays' dtypes are.
#include <fmt/core.h>

#include "cuda/kinds.hpp"
#include "cuda/printer.hpp"

namespace tenon::cuda {
namespace {

// "{%2, %3}"
std::string register_list(int first, int count) {
  std::vector<std::string> items(count);
  for (int index = 0; index < count; ++index) items[index] = fmt::format("%{}", first + index);
  return "{" + c_printer::join(items) + "}";
}

// "r"(a[0]), "r"(a[1])
std::string constraints(std::string_view letters, std::string_view array, int count) {
  std::vector<std::string> items(count);
  for (int index = 0; index < count; ++index)
    items[index] = fmt::format("\"{}\"({}[{}])", letters, array, index);
  return c_printer::join(items);
}

std::string ptx_type(DType dtype) {
  if (dtype == kBFloat16) return "bf16";
  return fmt::format("{}{}", dtype.is_float() ? 'f' : dtype.is_signed() ? 's' : 'u', dtype.bits);
}

std::string declared(c_printer::CUnit& unit, std::string name, const std::string& rest) {
  unit.declare(name, [&] { return fmt::format("TENON_DEVICE void {}{}", name, rest); });
  return name;
}

}  // namespace

std::string declare_mma(c_printer::CUnit& unit, Node node) {
  const Mma mma(node);
  const int a = mma.k * mma.a.bits / 64;
  const int b = a / 2;
  const int c = mma.c.bits / 8;
  const bool is_float = mma.c == kFloat32;
  return declared(
      unit,
      fmt::format("tenon_mma_m16n8k{}_{}_{}_{}", mma.k, ptx_type(mma.a), ptx_type(mma.b),
                  ptx_type(mma.c)),
      fmt::format(R"((void* sum, const void* left, const void* right) {{
  uint32_t a[{0}], b[{1}];
  {2} c[{3}];
  memcpy(a, left, sizeof a);
  memcpy(b, right, sizeof b);
  memcpy(c, sum, sizeof c);
  asm volatile("mma.sync.aligned.m16n8k{4}.row.col.{5}.{6}.{7}.{5} "
               "{8}, {9}, {10}, {8};"
               : {11}
               : {12}, {13});
  memcpy(sum, c, sizeof c);
}})",
                  a, b, is_float ? "float" : "uint32_t", c, mma.k, ptx_type(mma.c), ptx_type(mma.a),
                  ptx_type(mma.b), register_list(0, c), register_list(c, a),
                  register_list(c + a, b), constraints(is_float ? "+f" : "+r", "c", c),
                  constraints("r", "a", a), constraints("r", "b", b)));
}

std::string declare_ldmatrix(c_printer::CUnit& unit, Node node) {
  check_ldmatrix(node);
  const int count = node[2].integer();
  const bool transposes = node[1].integer() != 0;
  return declared(unit, fmt::format("tenon_ldmatrix_x{}{}", count, transposes ? "_trans" : ""),
                  fmt::format(R"((void* to, const void* row) {{
  uint32_t r[{0}];
  asm volatile("ldmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 {2}, [%{0}];"
               : {3}
               : "r"((uint32_t)__cvta_generic_to_shared(row))
               : "memory");
  memcpy(to, r, sizeof r);
}})",
                              count, transposes ? ".trans" : "", register_list(0, count),
                              constraints("=r", "r", count)));
}

std::string declare_cp_async(c_printer::CUnit& unit, Node node) {
  check_cp_async(node);
  const int64_t bytes = node[5].integer();
  return declared(unit, fmt::format("tenon_cp_async_{}", bytes),
                  fmt::format(R"((void* to, const void* from, bool valid = true) {{
  asm volatile("cp.async.{0}.shared.global [%0], [%1], {1}, %2;"
               :
               : "r"((uint32_t)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from)),
                 "r"(valid ? {1} : 0)
               : "memory");
}})",
                              bytes == 16 ? "cg" : "ca", bytes));
}

std::string declare_exchange(c_printer::CUnit& unit) {
  unit.declare("tenon_exchange", [&] {
    return fmt::format(R"(template <typename Result, typename Value, typename Lanes>
TENON_DEVICE Result tenon_exchange(Value value, Lanes lanes, uint32_t mask) {{
  enum {{ count = sizeof(Lanes) / 4, words = (sizeof(Value) + 3) / 4 }};
  int32_t sources[count], own[words] = {{0}}, other[words];
  Result result;
  memcpy(sources, &lanes, sizeof lanes);
  memcpy(own, &value, sizeof value);
  for (int i = 0; i < count; ++i) {{
    for (int w = 0; w < words; ++w) other[w] = {};
    memcpy((char*)&result + i * sizeof value, other, sizeof value);
  }}
  (void)mask;
  return result;
}})",
                       unit.isa() == "hip" ? "__shfl(own[w], sources[i], 32)"
                                           : "__shfl_sync(mask, own[w], sources[i])");
  });
  return "tenon_exchange";
}

}  // namespace tenon::cuda
