#include "c/targets.hpp"

#include <sys/auxv.h>

#include <algorithm>

namespace tenon::c {
namespace {

struct InstructionSet {
  std::string_view name;
  int vector_bytes;
  int vector_registers;
};

// The best comes first, and `native` never gets past "portable". The vectors of a Cortex-M stay
// inside the tile intrinsics: the rest of its code is plain C.
constexpr InstructionSet kInstructionSets[] = {{"avx512-vnni", 64, 32}, {"avx2", 32, 16},
                                               {"neon", 16, 32},        {"portable", 0, 0},
                                               {"helium", 0, 0},        {"dsp", 0, 0}};

bool runs_here(const InstructionSet& isa) {
  const std::vector<std::string> features = features_of(isa.name);
  return std::all_of(features.begin(), features.end(), cpu_has);
}

}  // namespace

std::vector<std::string> features_of(std::string_view isa) {
  if (isa == "neon") return {"dotprod"};
  if (isa == "avx2") return {"avx2", "fma"};
  if (isa != "avx512-vnni") return {};
  return {"avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"};
}

std::vector<std::string> thread_flags(const std::vector<std::string>& features) {
  std::vector<std::string> flags;
  for (const std::string& feature : features) {
    if (feature != "dotprod") flags.push_back("-m" + feature);
  }
  return flags;
}

// The Thumb kernels load words from any address, and take their bytes as little-endian.
std::string_view condition_of(std::string_view isa) {
  if (isa == "dsp") {
    return "defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP) && "
           "defined(__ARM_FEATURE_UNALIGNED) && !defined(__ARM_BIG_ENDIAN)";
  }
  if (isa != "helium") return "";
  return "defined(__GNUC__) && defined(__ARM_FEATURE_MVE) && "
         "defined(__ARM_FEATURE_UNALIGNED) && !defined(__ARM_BIG_ENDIAN)";
}

bool cpu_has([[maybe_unused]] std::string_view feature) {
#ifdef __x86_64__
  if (feature == "avx2") return __builtin_cpu_supports("avx2");
  if (feature == "fma") return __builtin_cpu_supports("fma");
  if (feature == "avx512f") return __builtin_cpu_supports("avx512f");
  if (feature == "avx512bw") return __builtin_cpu_supports("avx512bw");
  if (feature == "avx512dq") return __builtin_cpu_supports("avx512dq");
  if (feature == "avx512vl") return __builtin_cpu_supports("avx512vl");
  if (feature == "avx512vnni") return __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return false;
}

Node select_target(Node module) {
  const std::string_view wanted = option("isa").text();
  const InstructionSet& isa =
      *std::find_if(std::begin(kInstructionSets), std::end(kInstructionSets) - 1,
                    [&](const InstructionSet& each) {
                      return wanted == "native" ? runs_here(each) : each.name == wanted;
                    });
  const Node target = make(Target::kKind, {},
                           {{"name", str("cpu")},
                            {"codegen", str("c")},
                            {"isa", str(isa.name)},
                            {"vector_bytes", integer(isa.vector_bytes)},
                            {"vector_registers", integer(isa.vector_registers)}});
  // Functions cite targets by position, so none is moved.
  Nodes targets = global_infos(module, "targets").operands();
  if (targets.empty()) return with_global_infos(module, "targets", {target});
  if (wanted == "native" || Target(targets[0]).codegen().text() != "c") {
    remark(targets[0].location(), "the module's own first target is kept");
    return module;
  }
  targets[0] = target.with_attr("name", Target(targets[0]).name());
  return with_global_infos(module, "targets", targets);
}

}  // namespace tenon::c
