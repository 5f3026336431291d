// The tile intrinsics for RV32IM. A multiply-add takes two instructions, so what a tile can save is
// loads: 4 pixels by 4 channels need 8 for 16 products. Nothing is loaded from an unaligned
// address.
//
//   a0 output, a1 input, a2 table, a3 end of the terms, a4 weight, a5 product, s0 end of the blocks
#include <array>

#include "riscv/assembly.hpp"

namespace tenon::riscv {
namespace {

constexpr std::array<std::string_view, 4> kInputs{"a6", "a7", "t0", "t1"};
constexpr std::array<std::string_view, 16> kSums{"t2", "t3", "t4", "t5", "t6", "s1", "s2",  "s3",
                                                 "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11"};
constexpr int64_t kSumsInTemporaries = 5;
constexpr int64_t kFrameBytes = 48;
constexpr int64_t kWordBytes = 4;

// Terms times pixels in the body of a loop: about 500 bytes of code.
constexpr int64_t kUnrolledLoads = 16;

// Once the sums are done, the inputs' registers hold these.
constexpr std::string_view kLow = kInputs[0];
constexpr std::string_view kHigh = kInputs[1];
constexpr std::string_view kConstant = kInputs[2];
constexpr std::string_view kMask = kInputs[3];

class ScalarWriter {
 public:
  ScalarWriter(const Microkernel& kernel, Assembly& code) : kernel_(kernel), code_(code) {}

  void write() {
    code_.advance("sp", -kFrameBytes);
    for_saved_registers("sw");
    code_.for_blocks(kernel_, "s0", [&](int64_t lanes) { write_block(lanes); });
    for_saved_registers("lw");
    code_.advance("sp", kFrameBytes);
    code_("ret");
  }

 private:
  [[nodiscard]] std::string_view sum(int64_t pixel, int64_t lane) const {
    return kSums[pixel * kernel_.block() + lane];
  }

  void for_saved_registers(std::string_view instruction) {
    const int64_t last =
        std::max<int64_t>(kernel_.pixels * kernel_.block() - kSumsInTemporaries, 0);
    for (int64_t index = 0; index <= last; ++index)
      code_("{} s{}, {}(sp)", instruction, index, index * kWordBytes);
  }

  void write_block(int64_t lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel)
        code_("lw {}, {}(a2)", sum(pixel, lane), lane * kWordBytes);
    }
    table_offset_ = kernel_.block() * kWordBytes;
    if (kernel_.is_depthwise()) {
      sum_depthwise(lanes);
    } else {
      settle_table();
      code_.for_terms(kernel_.terms, kUnrolledLoads / kernel_.pixels,
                      [&](int64_t terms) { sum_dense(terms, lanes); });
    }
    code_("li {}, {}", kLow, kernel_.low - kernel_.zero_point);
    code_("li {}, {}", kHigh, kernel_.high - kernel_.zero_point);
    for (int64_t lane = 0; lane < lanes; ++lane) finish_channel(lane);
    table_offset_ += (kernel_.block_words() - kernel_.left_shifts_at()) * kWordBytes;
    settle_table();
    code_.advance("a0", lanes);
  }

  void settle_table() { code_.advance("a2", std::exchange(table_offset_, 0)); }

  void multiply_add(std::string_view total, std::string_view input) {
    code_("mul a5, {}, a4", input);
    code_("add {0}, {0}, a5", total);
  }

  void sum_dense(int64_t terms, int64_t lanes) {
    for (int64_t term = 0; term < terms; ++term) {
      for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel)
        code_("lb {}, {}(a1)", kInputs[pixel], pixel * kernel_.input_pitch + term);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        code_("lb a4, {}(a2)", term * kernel_.block() + lane);
        for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel)
          multiply_add(sum(pixel, lane), kInputs[pixel]);
      }
    }
    code_.advance("a2", terms * kernel_.block());
  }

  void sum_depthwise(int64_t lanes) {
    int64_t moved = 0;
    for (const int64_t tap : kernel_.taps) {
      if (!Assembly::fits_offset(tap + lanes - moved))
        code_.advance("a1", tap - std::exchange(moved, tap));
      for (int64_t lane = 0; lane < lanes; ++lane) {
        code_("lb {}, {}(a1)", kInputs[0], tap + lane - moved);
        code_("lb a4, {}(a2)", table_offset_ + lane);
        multiply_add(sum(0, lane), kInputs[0]);
      }
      table_offset_ += kernel_.block();
    }
    code_.advance("a1", lanes - moved);
  }

  // `place` is in words from the start of the block, whose weights the table's offset has passed.
  void load_constant(int64_t place) {
    code_("lw {}, {}(a2)", kConstant,
          table_offset_ + (place - kernel_.left_shifts_at()) * kWordBytes);
  }

  void finish_channel(int64_t lane) {
    const auto for_sums = [&](const std::function<void(std::string_view)>& each) {
      for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) each(sum(pixel, lane));
    };
    if (kernel_.any_ratio) {
      load_constant(kernel_.left_shifts_at() + lane);
      for_sums([&](std::string_view x) { code_("sll {0}, {0}, {1}", x, kConstant); });
    }
    // The high word of the product with twice the mantissa, rounded by the top bit of the low one.
    load_constant(kernel_.mantissas_at() + lane);
    for_sums([&](std::string_view x) {
      code_("mul a5, {}, {}", x, kConstant);
      code_("mulhsu {0}, {0}, {1}", x, kConstant);
      code_("srli a5, a5, 31");
      code_("add {0}, {0}, a5", x);
    });
    load_constant(kernel_.right_shifts_at() + lane);
    if (kernel_.any_ratio) {
      code_("li {}, -1", kMask);
      code_("sll {0}, {0}, {1}", kMask, kConstant);
      code_("not {0}, {0}", kMask);
      for_sums([&](std::string_view x) { shift_by_any(x); });
    } else {
      code_.advance(kConstant, -1);
      for_sums([&](std::string_view x) { shift_by_one_more(x); });
    }
    for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel)
      clamp_and_store(sum(pixel, lane), pixel * kernel_.output_pitch + lane);
  }

  // Ties go away from zero: up if the dropped bits pass half the mask, or one more below zero.
  void shift_by_any(std::string_view x) {
    code_("srli a4, {}, 1", kMask);
    code_("srli a5, {}, 31", x);
    code_("add a4, a4, a5");
    code_("and a5, {}, {}", x, kMask);
    code_("sltu a5, a4, a5");
    code_("sra {0}, {0}, {1}", x, kConstant);
    code_("add {0}, {0}, a5", x);
  }

  // Adding 1 before the last step rounds ties up. Below zero they must go down, unless the
  // activation discards such results anyway.
  void shift_by_one_more(std::string_view x) {
    if (!kernel_.is_rectified()) {
      code_("srai a5, {}, 31", x);
      code_("add {0}, {0}, a5", x);
    }
    code_("sra {0}, {0}, {1}", x, kConstant);
    code_("addi {0}, {0}, 1", x);
    code_("srai {0}, {0}, 1", x);
  }

  void clamp_and_store(std::string_view x, int64_t offset) {
    code_("bge {}, {}, 0f", x, kLow);
    code_("mv {}, {}", x, kLow);
    code_("0: ble {}, {}, 0f", x, kHigh);
    code_("mv {}, {}", x, kHigh);
    code_("0: addi {0}, {0}, {1}", x, kernel_.zero_point);
    code_("sb {}, {}(a0)", x, offset);
  }

  const Microkernel& kernel_;
  Assembly& code_;
  int64_t table_offset_ = 0;  // the bytes of the table that are used, and that a2 has yet to pass
};

}  // namespace

void write_scalar(const Microkernel& kernel, Assembly& code) { ScalarWriter(kernel, code).write(); }

void write_scalar_copy(int64_t count, Assembly& code) {
  constexpr int64_t kUnrolled = 16;
  const auto copy = [&](int64_t bytes) {
    for (int64_t at = 0; at < bytes; ++at) {
      code("lbu a4, {}(a1)", at);
      code("sb a4, {}(a0)", at);
    }
  };
  code.repeat(count / kUnrolled, "a0", kUnrolled, "a3", [&] {
    copy(kUnrolled);
    code.advance("a0", kUnrolled);
    code.advance("a1", kUnrolled);
  });
  copy(count % kUnrolled);
  code("ret");
}

}  // namespace tenon::riscv
