// Wraps assembly in C that any build can compile.
#include <string>
#include <tenon/draft/hash.hpp>
#include <tenon/draft/microkernel.hpp>

namespace tenon::microkernel {
namespace {

// A naked function has no frame, and its arguments are still in their registers. Compilers would
// all the same put a canary, a hook or a counter ahead of its assembly, unless they are told not
// to.
constexpr std::string_view kPrelude = R"(#if TENON_HAS_ISA
#pragma GCC diagnostic ignored "-Woverlength-strings"
#if __has_attribute(no_stack_protector)
#define TENON_NO_CANARY no_stack_protector,
#else
#define TENON_NO_CANARY optimize("no-stack-protector"),
#endif
#if __has_attribute(no_profile_instrument_function)
#define TENON_NO_COUNTERS no_profile_instrument_function,
#else
#define TENON_NO_COUNTERS
#endif
#if __has_attribute(no_sanitize_coverage)
#define TENON_NO_TRACE no_sanitize_coverage,
#else
#define TENON_NO_TRACE
#endif
#define TENON_NAKED \
  __attribute__((TENON_NO_CANARY TENON_NO_COUNTERS TENON_NO_TRACE no_instrument_function, naked))
#endif)";

constexpr std::string_view kParameters = R"((void* to __attribute__((unused)),
    const void* from __attribute__((unused)), const void* table __attribute__((unused))))";

}  // namespace

std::string as_c_literals(const Instructions& code) {
  std::string text;
  for (const std::string& instruction : code) text += "\n      \"" + instruction + "\\n\"";
  return text;
}

std::string name_for(std::string_view stem, const Instructions& code) {
  return std::string(stem) + "_" + std::to_string(stable_hash(as_c_literals(code)));
}

// Being naked, it may use every register, whatever the compiler's flags reserve for its own code.
Emitted call_of(std::string_view stem, const Instructions& code,
                const std::vector<std::string>& operands) {
  const std::string name = name_for(stem, code);
  const std::string function = "#if TENON_HAS_ISA\nTENON_NAKED static void " + name +
                               std::string(kParameters) + " {\n  __asm__(" + as_c_literals(code) +
                               ");\n}\n#endif";
  const std::string table = operands.size() > 2 ? operands[2] : "0";
  return {name + "(" + operands[0] + ", " + operands[1] + ", " + table + ")",
          {std::string(kPrelude), function}};
}

}  // namespace tenon::microkernel
