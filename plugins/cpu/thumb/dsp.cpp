// tile.convolve for the DSP extension, whose `smlad` does two multiply-adds of 16 bits.
//
//   r0 output, r1 input, r2 table, r3 counter, r4-r7 sums, r8-r11 weights or constants,
//   r12 and lr inputs
#include <array>

#include "thumb/thumb.hpp"

namespace tenon::thumb {
namespace {

constexpr int kSums = 4;
constexpr int kWeights = 8;

// Multiply-adds of one channel in a loop's body: about 400 bytes of code.
constexpr int64_t kUnrolled = 64;

class DspWriter {
 public:
  DspWriter(const Microkernel& kernel, Assembly& code) : kernel_(kernel), code_(code) {}

  void write() {
    const int64_t blocks = kernel_.channels / kernel_.block();
    if (blocks > 1) {
      code_.set("r3", blocks * kernel_.block());
      code_("add r3, r3, r0");
    }
    code_("push {{r3-r11, lr}}");
    const std::string start = code_.label();
    if (blocks > 0) write_block(kernel_.block());
    if (blocks > 1) {
      if (rounds() > 1) code_("ldr r3, [sp]");
      code_("cmp r0, r3");
      code_("bne {}", start);
    }
    if (const int64_t rest = kernel_.channels % kernel_.block(); rest != 0) write_block(rest);
    code_("pop {{r3-r11, pc}}");
  }

 private:
  [[nodiscard]] int64_t round_terms() const { return kUnrolled / kernel_.pixels; }
  [[nodiscard]] int64_t rounds() const { return kernel_.terms / round_terms(); }
  static int64_t sum(int64_t pixel, int64_t lane) { return kSums + 2 * pixel + lane; }

  void fetch(int64_t first, int64_t count) {
    if (count == 1) return code_("ldr r{}, [r2], #4", first);
    code_("ldm r2!, {{r{}-r{}}}", first, first + count - 1);
  }

  void write_block(int64_t lanes) {
    fetch(kSums, kernel_.block());
    if (kernel_.is_depthwise()) {
      sum_depthwise(lanes);
    } else {
      sum_dense();
    }
    rescale(lanes);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (kernel_.pixels > 1) code_("strb r{}, [r0, #{}]", sum(1, lane), kernel_.output_pitch);
      code_("strb r{}, [r0], #1", sum(0, lane));
    }
  }

  void sum_depthwise(int64_t lanes) {
    Cursor input(code_, "r1", 0, 4092);
    for (int64_t tap = 0; tap < kernel_.terms; ++tap) {
      if (tap % 2 == 0) fetch(kWeights, tap + 1 < kernel_.terms ? 4 : 2);
      const int64_t weights = kWeights + tap % 2 * 2;
      if (lanes == 4) {
        code_("ldr lr, {}", input.address(kernel_.taps[tap]));
        unpack("r12", "lr");
      }
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const std::string_view value = lane % 2 == 0 ? "r12" : "lr";
        if (lanes < 4) code_("ldrsb {}, {}", value, input.address(kernel_.taps[tap] + lane));
        code_("smla{0}{1} r{2}, {3}, r{4}, r{2}", lanes == 4 && lane >= 2 ? 't' : 'b',
              lane % 2 == 0 ? 'b' : 't', sum(0, lane), value, weights + lane / 2);
      }
    }
    input.restart_at(lanes);
  }

  // Bytes 0 and 2 of `odd` go to `even`, and bytes 1 and 3 stay, as halfwords.
  void unpack(std::string_view even, std::string_view odd) {
    code_("sxtb16 {}, {}", even, odd);
    code_("sxtb16 {0}, {0}, ror #8", odd);
  }

  void sum_dense() {
    if (kernel_.pixels > 1) {
      code_("mov r6, r4");
      code_("mov r7, r5");
    }
    code_.repeat(rounds(), "r3", [&] { steps(round_terms()); });
    steps(kernel_.terms % round_terms());
    code_.add("r1", -kernel_.terms * kernel_.form.input.bytes());
    for (int64_t pixel = 0; kernel_.paired && pixel < kernel_.pixels; ++pixel) {
      code_("sub r{0}, r{0}, r{1}", sum(pixel, 1), sum(pixel, 0));
      code_("asr r{0}, r{0}, #8", sum(pixel, 1));
    }
  }

  void steps(int64_t terms) {
    for (; terms >= 8 && kernel_.paired && kernel_.pixels == 1; terms -= 8) long_step();
    for (; terms >= 4; terms -= 4) step(4);
    if (kernel_.form.input == kInt16 && terms == 3) {
      step(2);
      terms = 1;
    }
    if (terms > 0) step(terms);
  }

  // One pixel leaves r6 and r7 free for more inputs.
  void long_step() {
    constexpr std::array<std::string_view, 4> kValues{"r6", "r7", "r12", "lr"};
    if (kernel_.form.input == kInt16) code_("ldm r1!, {{r6, r7, r12, lr}}");
    for (size_t index = 0; kernel_.form.input == kInt8 && index < 4; index += 2) {
      code_("ldr {}, [r1], #4", kValues[index + 1]);
      unpack(kValues[index], kValues[index + 1]);
    }
    fetch(kWeights, 4);
    for (size_t index = 0; index < 4; ++index) {
      code_("smlad r5, {}, r{}, r5", kValues[index], kWeights + index);
      code_("sxtb16 r{0}, r{0}", kWeights + index);
      code_("smlad r4, {}, r{}, r4", kValues[index], kWeights + index);
    }
  }

  // The first channel's weights go to r10 and r11, and the second's stay in r8 and r9.
  void step(int64_t terms) {
    const int64_t words = kernel_.form.input == kInt8 ? 2 : ceil_div(terms, 2);
    fetch(kWeights, words);
    for (int64_t word = kWeights; word < kWeights + words; ++word) {
      code_("sxtb16 r{}, r{}", word + 2, word);
      if (!kernel_.paired) code_("sxtb16 r{0}, r{0}, ror #8", word);
    }
    for (int64_t pixel = kernel_.pixels; pixel-- > 0;) {
      load_inputs(pixel, terms);
      for (int64_t word = 0; word < words; ++word) {
        const std::string_view value = word == 0 ? "r12" : "lr";
        code_("smlad r{0}, {1}, r{2}, r{0}", sum(pixel, 0), value, kWeights + 2 + word);
        code_("smlad r{0}, {1}, r{2}, r{0}", sum(pixel, 1), value, kWeights + word);
      }
    }
  }

  // Reads no byte past the last term. The first pixel's loads move the pointer.
  void load_inputs(int64_t pixel, int64_t terms) {
    if (kernel_.form.input == kInt16) {
      const std::string_view load = terms == 4   ? "ldrd r12, lr"
                                    : terms == 2 ? "ldr r12"
                                                 : "ldrh r12";
      if (pixel > 0) return code_("{}, [r1, #{}]", load, kernel_.input_pitch * 2);
      return code_("{}, [r1], #{}", load, terms * 2);
    }
    if (terms == 3) code_("ldrb r12, [r1, #2]");
    code_("{} lr, [r1], #{}", terms == 4 ? "ldr" : terms == 1 ? "ldrb" : "ldrh", terms);
    if (terms == 3) code_("orr lr, lr, r12, lsl #16");
    unpack("r12", "lr");
  }

  // Loads the block's next constants, and calls `each(sum, constant)` with register numbers.
  void with_constants(int64_t lanes, const std::function<void(int64_t, int64_t)>& each) {
    fetch(kWeights, kernel_.block());
    for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
      for (int64_t lane = 0; lane < lanes; ++lane) each(sum(pixel, lane), kWeights + lane);
    }
  }

  void rescale(int64_t lanes) {
    if (kernel_.any_ratio) {
      with_constants(lanes,
                     [&](int64_t x, int64_t left) { code_("lsl r{0}, r{0}, r{1}", x, left); });
    }
    // Twice the mantissa reads as 2^32 less than it is, which adding x makes up for.
    with_constants(lanes,
                   [&](int64_t x, int64_t m) { code_("smmlar r{0}, r{0}, r{1}, r{0}", x, m); });
    with_constants(lanes, [&](int64_t x, int64_t right) {
      shift_and_offset(x, right);
      clamp(x);
    });
  }

  // The last bit shifted out is the carry, and adding it rounds ties up. Below zero they must go
  // down, unless the activation discards such results anyway.
  void shift_and_offset(int64_t x, int64_t right) {
    const int64_t zero_point = kernel_.zero_point;
    const bool keeps_negatives = !kernel_.is_rectified();
    if (!kernel_.any_ratio) {
      if (keeps_negatives) code_("add r{0}, r{0}, r{0}, asr #31", x);
      code_("asrs r{0}, r{0}, r{1}", x, right);
      if (zero_point < 0) return code_("sbc r{0}, r{0}, #{1}", x, ~zero_point);
      return code_("adc r{0}, r{0}, #{1}", x, zero_point);
    }
    // A shift by 0 has no ties, and leaves the carry as it was.
    if (keeps_negatives) {
      code_("rsb r12, r{}, #0", right);
      code_("and r12, r12, r{}", x);
      code_("add r{0}, r{0}, r12, asr #31", x);
    }
    code_("cmn r{}, #0", right);
    code_("asrs r{0}, r{0}, r{1}", x, right);
    code_("adc r{0}, r{0}, #0", x);
    code_("ssat r{0}, #16, r{0}", x);
    code_.add(fmt::format("r{}", x), zero_point);
  }

  void clamp(int64_t x) {
    const auto limit = [&](std::string_view beyond, int64_t bound) {
      code_("cmp r{}, #{}", x, bound);
      code_("it {}", beyond);
      code_("mov{} r{}, #{}", beyond, x, bound);
    };
    if (kernel_.low == INT8_MIN || kernel_.high == INT8_MAX) code_("ssat r{0}, #8, r{0}", x);
    if (kernel_.low > INT8_MIN) limit("lt", kernel_.low);
    if (kernel_.high < INT8_MAX) limit("gt", kernel_.high);
  }

  const Microkernel& kernel_;
  Assembly& code_;
};

}  // namespace

void write_for_dsp(const Microkernel& kernel, Assembly& code) { DspWriter(kernel, code).write(); }

}  // namespace tenon::thumb
