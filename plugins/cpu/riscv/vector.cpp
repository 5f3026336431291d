// The tile intrinsics for the vector extension, Zve32x with registers of 128 bits or more. A lane
// is a channel, and 16 sums of a pixel take a group of four registers.
//
//   a0 output, a1 input, a2 table, a3 end of the terms, a4 end of the blocks, a5 and t0 scratch
//   v0-v7 weights, inputs and constants, v8-v23 sums, v24-v27 scratch
#include "riscv/assembly.hpp"

namespace tenon::riscv {
namespace {

// Terms in the body of a loop.
constexpr int64_t kUnrolledTerms = 8;

class VectorWriter {
 public:
  VectorWriter(const Microkernel& kernel, Assembly& code) : kernel_(kernel), code_(code) {}

  void write() {
    // `csrwi vxrm, 0`: ties round up. Older assemblers want Zicsr named for that spelling.
    code_(".insn i 0x73, 5, zero, zero, 10");
    code_.for_blocks(kernel_, "a4", [&](int64_t lanes) { write_block(lanes); });
    code_("ret");
  }

 private:
  static int64_t sum(int64_t pixel) { return 8 + 4 * pixel; }

  void for_sums(const std::function<void(int64_t)>& each) const {
    for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) each(sum(pixel));
  }

  // 16 lanes of 8 bits fill one register, of 16 bits two, and of 32 bits four.
  void use_lanes_of(int bits) {
    code_("vsetivli zero, {}, e{}, m{}, ta, ma", lanes_, bits, bits / 8);
  }

  void fetch(int bits, int64_t vector) {
    code_("vle{}.v v{}, (a2)", bits, vector);
    code_.advance("a2", kernel_.block() * bits / 8);
  }

  // Into v2 and v3, as 16 bits.
  void fetch_weights() {
    fetch(8, 0);
    code_("vsext.vf2 v2, v0");
  }

  void write_block(int64_t lanes) {
    lanes_ = lanes;
    use_lanes_of(32);
    fetch(32, sum(0));
    for (int64_t pixel = 1; pixel < kernel_.pixels; ++pixel)
      code_("vmv.v.v v{}, v{}", sum(pixel), sum(0));
    use_lanes_of(16);
    if (kernel_.is_depthwise()) {
      sum_depthwise();
    } else {
      code_.for_terms(kernel_.terms, kUnrolledTerms, [&](int64_t terms) { sum_dense(terms); });
    }
    rescale();
    narrow_and_store();
    code_.advance("a0", lanes);
  }

  void sum_dense(int64_t terms) {
    for (int64_t term = 0; term < terms; ++term) {
      fetch_weights();
      for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
        code_("lb t0, {}(a1)", pixel * kernel_.input_pitch + term);
        code_("vwmacc.vx v{}, t0, v2", sum(pixel));
      }
    }
  }

  void sum_depthwise() {
    for (const int64_t tap : kernel_.taps) {
      fetch_weights();
      code_.add("t0", "a1", tap);
      code_("vle8.v v1, (t0)");
      code_("vsext.vf2 v4, v1");
      code_("vwmacc.vv v{}, v4, v2", sum(0));
    }
    code_.advance("a1", lanes_);
  }

  void rescale() {
    use_lanes_of(32);
    if (kernel_.any_ratio) {
      fetch(32, 0);
      for_sums([&](int64_t x) { code_("vsll.vv v{0}, v{0}, v0", x); });
    }
    fetch(32, 0);
    for_sums([&](int64_t x) { code_("vsmul.vv v{0}, v{0}, v0", x); });
    fetch(32, 0);
    // Below zero ties must go down, unless the shift is by 0: then its negation has no sign bit.
    if (!kernel_.is_rectified()) {
      code_("vneg.v v4, v0");
      for_sums([&](int64_t x) {
        code_("vand.vv v24, v{}, v4", x);
        code_("vsra.vi v24, v24, 31");
        code_("vsadd.vv v{0}, v{0}, v24", x);
      });
    }
    for_sums([&](int64_t x) { code_("vssra.vv v{0}, v{0}, v0", x); });
  }

  // Each narrowing saturates.
  void narrow_and_store() {
    const auto with_number = [&](std::string_view instruction, int64_t number) {
      code_("li t0, {}", number);
      for_sums([&](int64_t x) { code_("{0}.vx v{1}, v{1}, t0", instruction, x); });
    };
    use_lanes_of(16);
    for_sums([&](int64_t x) { code_("vnclip.wi v{0}, v{0}, 0", x); });
    with_number("vsadd", kernel_.zero_point);
    use_lanes_of(8);
    for_sums([&](int64_t x) { code_("vnclip.wi v{0}, v{0}, 0", x); });
    if (kernel_.low > INT8_MIN) with_number("vmax", kernel_.low);
    if (kernel_.high < INT8_MAX) with_number("vmin", kernel_.high);
    code_("vse8.v v{}, (a0)", sum(0));
    for (int64_t pixel = 1; pixel < kernel_.pixels; ++pixel) {
      code_.add("t0", "a0", pixel * kernel_.output_pitch);
      code_("vse8.v v{}, (t0)", sum(pixel));
    }
  }

  const Microkernel& kernel_;
  Assembly& code_;
  int64_t lanes_ = 0;  // the channels of the block being written
};

}  // namespace

void write_vector(const Microkernel& kernel, Assembly& code) { VectorWriter(kernel, code).write(); }

void write_vector_copy(int64_t count, Assembly& code) {
  constexpr int64_t kGroupBytes = 128;  // eight registers
  const auto copy = [&](int64_t bytes) {
    code("li t0, {}", bytes);
    code("vsetvli zero, t0, e8, m8, ta, ma");
    code("vle8.v v0, (a1)");
    code("vse8.v v0, (a0)");
  };
  code.repeat(count / kGroupBytes, "a0", kGroupBytes, "a3", [&] {
    copy(kGroupBytes);
    code.advance("a0", kGroupBytes);
    code.advance("a1", kGroupBytes);
  });
  if (count % kGroupBytes != 0) copy(count % kGroupBytes);
  code("ret");
}

}  // namespace tenon::riscv
