#include "thumb/thumb.hpp"

#include <bit>

namespace tenon::thumb {
namespace {

constexpr int64_t kLargestImmediate = 4095;

constexpr std::string_view kInlineCopy = R"(#if TENON_HAS_ISA
__attribute__((always_inline)) static inline void {}(void* to, const void* from) {{
  uint32_t a, b, c, count;
  __asm__ volatile({}
      : "+r"(to), "+r"(from){}
      :
      : "memory", "cc"{});
  (void)&a, (void)&b, (void)&c, (void)&count;
}}
#endif)";

// The operands of kInlineCopy that the code names.
std::string temporaries(const Assembly& code) {
  std::string text;
  for (const std::string_view name : {"a", "b", "c", "count"}) {
    if (microkernel::as_c_literals(code.lines()).find(fmt::format("%[{}]", name)) ==
        std::string::npos)
      continue;
    text += fmt::format(R"(, [{0}] "=&r"({0}))", name);
  }
  return text;
}

void copy_word(Assembly& code, bool widens) {
  code("ldr %[a], [%1], #4");
  if (widens) {
    code("sxtb16 %[b], %[a]");
    code("sxtb16 %[a], %[a], ror #8");
    code("pkhbt %[c], %[b], %[a], lsl #16");
    code("pkhtb %[a], %[a], %[b], asr #16");
    code("str %[c], [%0], #4");
  }
  code("str %[a], [%0], #4");
}

// Gives how many of `count` elements are left after whole steps of `width`.
int64_t copy_in_steps(Assembly& code, int64_t count, int64_t width, int64_t unrolled,
                      const Assembly::Body& step) {
  const auto steps = [&](int64_t times) {
    while (times-- > 0) step();
  };
  code.repeat(count / width / unrolled, "%[count]", [&] { steps(unrolled); });
  steps(count / width % unrolled);
  return count % width;
}

}  // namespace

void Assembly::set(std::string_view target, int64_t value) {
  const auto bits = static_cast<uint32_t>(value);
  if (~bits <= UINT8_MAX) return (*this)("mvn {}, #{}", target, ~bits);
  (*this)("movw {}, #{}", target, bits& UINT16_MAX);
  if (bits > UINT16_MAX) (*this)("movt {}, #{}", target, bits >> 16);
}

void Assembly::add(std::string_view target, int64_t amount) {
  const std::string_view operation = amount < 0 ? "sub" : "add";
  for (uint64_t left = std::abs(amount); left != 0;) {
    // An immediate has 12 bits, or 8 in any place.
    const int dropped = left <= kLargestImmediate ? 0 : static_cast<int>(std::bit_width(left)) - 8;
    const uint64_t part = left >> dropped << dropped;
    (*this)("{0} {1}, {1}, #{2}", operation, target, part);
    left -= part;
  }
}

std::string Assembly::label() {
  (*this)("{}:", ++labels_);
  return fmt::format("{}b", labels_);
}

void Assembly::repeat(int64_t count, std::string_view counter, const Body& body) {
  if (count == 1) body();
  if (count <= 1) return;
  set(counter, count);
  const std::string start = label();
  body();
  (*this)("subs {0}, {0}, #1", counter);
  (*this)("bne {}", start);
}

std::string Cursor::address(int64_t offset) {
  if (offset - position_ < least_ || offset - position_ > most_) {
    code_.add(name_, offset - least_ - position_);
    position_ = offset - least_;
  }
  return fmt::format("[{}, #{}]", name_, offset - position_);
}

void Cursor::restart_at(int64_t offset) {
  code_.add(name_, offset - position_);
  position_ = 0;
}

Emission convolve(Core core, Node node, const Operands& operands) {
  const auto kernel = Microkernel::of(node);
  if (kernel.form.isa != (core == Core::kDsp ? "dsp" : "helium")) return {};
  Assembly code;
  (core == Core::kDsp ? write_for_dsp : write_for_helium)(kernel, code);
  return microkernel::call_of(kernel.is_depthwise() ? "tile_depthwise" : "tile_dense", code.lines(),
                              operands);
}

Emission copy(Core core, Node node, const Operands& operands) {
  const microkernel::Copy what = microkernel::Copy::of(node);
  const bool uses_vectors = core == Core::kHelium && !what.widens && what.count >= 16;
  Assembly code;
  int64_t left = what.count;
  if (uses_vectors) {
    left = copy_in_steps(code, left, 16, 4, [&] {
      code("vldrb.u8 q0, [%1], #16");
      code("vstrb.8 q0, [%0], #16");
    });
  }
  left = copy_in_steps(code, left, 4, what.widens ? 4 : 8, [&] { copy_word(code, what.widens); });
  for (; left > 0; --left) {
    code("ldrsb %[a], [%1], #1");
    code("{}", what.widens ? "strh %[a], [%0], #2" : "strb %[a], [%0], #1");
  }
  const std::string name = microkernel::name_for("tile_copy", code.lines());
  return Emitted{fmt::format("{}({}, {})", name, operands[0], operands[1]),
                 {fmt::format(kInlineCopy, name, microkernel::as_c_literals(code.lines()),
                              temporaries(code), uses_vectors ? R"(, "q0")" : "")}};
}

}  // namespace tenon::thumb
