#include <tenon/draft/cpu_probe.hpp>

#include "x86/emitters.hpp"

namespace tenon::x86 {
namespace {

template <int Bits>
Emission emit(Node node, const Operands& operands) {
  const bool is_tile = node.kind_name().starts_with("tile.");
  return is_tile ? emit_tile(Bits, node, operands) : emit_vector(Bits, node, operands);
}

bool has([[maybe_unused]] std::string_view feature) {
#ifdef __x86_64__
  if (feature == "avx2") return __builtin_cpu_supports("avx2");
  if (feature == "fma") return __builtin_cpu_supports("fma");
  if (feature == "avx512f") return __builtin_cpu_supports("avx512f");
  if (feature == "avx512bw") return __builtin_cpu_supports("avx512bw");
  if (feature == "avx512dq") return __builtin_cpu_supports("avx512dq");
  if (feature == "avx512vl") return __builtin_cpu_supports("avx512vl");
  if (feature == "avx512vnni") return __builtin_cpu_supports("avx512vnni");
#endif
  return false;
}

}  // namespace
}  // namespace tenon::x86

TENON_COMPONENTS(tenon::emitter<tenon::x86::emit<256>>("*@avx2"),
                 tenon::emitter<tenon::x86::emit<512>>("*@avx512-vnni"),
                 tenon::cpu_probe<tenon::x86::has>("*"));
