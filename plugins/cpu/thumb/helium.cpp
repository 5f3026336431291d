// tile.convolve for Helium. Sums are rescaled in q0 and q1, with constants in q2 and q3.
#include "thumb/thumb.hpp"

namespace tenon::thumb {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kLargestOffset = 127;

// Rescales one vector of sums or two, and leaves the results in the low bytes of q0's halfwords:
// those of q0 in the even ones, and those of q1 in the odd ones.
class Epilogue {
 public:
  Epilogue(const Microkernel& kernel, Assembly& code, std::string_view table)
      : kernel_(kernel),
        code_(code),
        table_(table),
        vectors_(kernel.is_depthwise() ? 2 : kernel.pixels) {}

  void write(std::string_view zero_point) {
    if (kernel_.any_ratio) with_constants([&](int64_t x) { code_("vshl.s32 q{0}, q{0}, q2", x); });
    with_constants([&](int64_t x) { code_("vqrdmulh.s32 q{0}, q{0}, q2", x); });
    with_constants([&](int64_t x) {
      // The shift rounds ties up. Below zero they must go down, unless the shift is by 0.
      if (!kernel_.is_rectified()) {
        code_("vand q3, q{}, q2", x);
        code_("vshr.s32 q3, q3, #31");
        code_("vqadd.s32 q{0}, q{0}, q3", x);
      }
      code_("vrshl.s32 q{0}, q{0}, q2", x);
    });
    code_("vqmovnb.s32 q0, q0");
    if (vectors_ > 1) code_("vqmovnt.s32 q0, q1");
    code_("vqadd.s16 q0, q0, {}", zero_point);
    if (kernel_.low > INT8_MIN) limit("vmax", kernel_.low);
    if (kernel_.high < INT8_MAX) limit("vmin", kernel_.high);
    code_("vqmovnb.s16 q0, q0");
  }

 private:
  // Two pixels share their constants.
  void with_constants(const std::function<void(int64_t)>& each) {
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      if (vector == 0 || kernel_.is_depthwise()) code_("vldrw.u32 q2, [{}], #16", table_);
      each(vector);
    }
  }

  void limit(std::string_view operation, int64_t value) {
    code_("{}.i16 q2, #{}", value < 0 ? "vmvn" : "vmov", value < 0 ? ~value : value);
    code_("{}.s16 q0, q0, q2", operation);
  }

  const Microkernel& kernel_;
  Assembly& code_;
  std::string_view table_;
  int64_t vectors_;
};

// `vmladava` adds 16 products to an even register, and the 8 sums of a tile take all of those.
//
//   r1 and r3 outputs, r5 and r7 inputs, r9 table, r11 counter
class DenseWriter {
 public:
  DenseWriter(const Microkernel& kernel, Assembly& code) : kernel_(kernel), code_(code) {
    inputs_.emplace_back(code, "r5", -kLargestOffset, kLargestOffset);
    if (kernel.pixels > 1) inputs_.emplace_back(code, "r7", -kLargestOffset, kLargestOffset);
  }

  void write() {
    const int64_t blocks = kernel_.channels / kLanes;
    code_.set("r3", blocks * kLanes);
    code_("add r3, r3, r0");
    code_("push {{r3-r11, lr}}");
    code_("mov r11, r3");
    code_("mov r9, r2");
    code_("mov r5, r1");
    code_("mov r1, r0");
    if (kernel_.pixels > 1) {
      code_.set("r7", kernel_.input_pitch);
      code_("add r7, r7, r5");
      code_.set("r3", kernel_.output_pitch);
      code_("add r3, r3, r1");
    }
    if (const int64_t tail = kernel_.terms % kVectorBytes; tail != 0) {
      code_.set("r0", tail);
      code_("vctp.8 r0");
    }
    const std::string start = code_.label();
    if (blocks > 0) write_block(kLanes);
    if (blocks > 1) {
      if (rounds() > 1) code_("ldr r11, [sp]");
      code_("cmp r1, r11");
      code_("bne {}", start);
    }
    if (const int64_t rest = kernel_.channels % kLanes; rest != 0) write_block(rest);
    code_("pop {{r3-r11, pc}}");
  }

 private:
  static constexpr int64_t kLanes = 4;
  static constexpr int64_t kRoundTerms = 8 * kVectorBytes;
  static constexpr std::string_view kSums[2][kLanes] = {{"r0", "r2", "r4", "r6"},
                                                        {"r8", "r10", "r12", "lr"}};

  [[nodiscard]] int64_t rounds() const { return kernel_.terms / kRoundTerms; }

  void write_block(int64_t lanes) {
    if (kernel_.pixels > 1) code_("ldm r9, {{r8, r10, r12, lr}}");
    code_("ldm r9!, {{r0, r2, r4, r6}}");
    const int64_t looped = rounds() > 1 ? rounds() * kRoundTerms : 0;
    code_.repeat(looped / kRoundTerms, "r11", [&] { steps(kRoundTerms, kRoundTerms); });
    steps(kernel_.terms - looped, -looped);
    for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
      code_("vmov q{0}[2], q{0}[0], {1}, {2}", pixel, kSums[pixel][0], kSums[pixel][2]);
      code_("vmov q{0}[3], q{0}[1], {1}, {2}", pixel, kSums[pixel][1], kSums[pixel][3]);
    }
    code_.set("r0", kernel_.zero_point);
    Epilogue(kernel_, code_, "r9").write("r0");
    store(lanes);
  }

  // The inputs then move by `advance`.
  void steps(int64_t terms, int64_t advance) {
    for (int64_t first = 0; first < terms; first += kVectorBytes) {
      const bool is_partial = terms - first < kVectorBytes;
      for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
        const std::string address = inputs_[pixel].address(first);
        if (is_partial) code_("vpst");
        code_("vldrb{}.u8 q{}, {}", is_partial ? "t" : "", pixel, address);
      }
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        code_("vldrb.u8 q2, [r9], #16");
        for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
          code_("vmladava.s8 {}, q{}, q2", kSums[pixel][lane], pixel);
        }
      }
    }
    for (Cursor& input : inputs_) input.restart_at(advance);
  }

  void store(int64_t lanes) {
    if (kernel_.pixels > 1) code_("vshr.u32 q1, q0, #16");
    if (lanes < kLanes) {
      code_.set("r0", lanes);
      code_("vctp.32 r0");
    }
    for (int64_t pixel = 0; pixel < kernel_.pixels; ++pixel) {
      if (lanes < kLanes) code_("vpst");
      code_("vstrb{}.32 q{}, [r{}], #4", lanes < kLanes ? "t" : "", pixel, 1 + 2 * pixel);
    }
  }

  const Microkernel& kernel_;
  Assembly& code_;
  std::vector<Cursor> inputs_;
};

// Eight channels at a time, widened to halfwords as they are loaded.
//
//   r0 output, r1 input, r2 table, r3 zero point
void write_depthwise_block(const Microkernel& kernel, Assembly& code, bool is_partial) {
  const std::string_view predicated = is_partial ? "t" : "";
  Cursor input(code, "r1", -kLargestOffset, kLargestOffset);
  code("vldrw.u32 q0, [r2], #16");
  code("vldrw.u32 q1, [r2], #16");
  for (const int64_t tap : kernel.taps) {
    const std::string address = input.address(tap);
    if (is_partial) code("vpst");
    code("vldrb{}.s16 q2, {}", predicated, address);
    code("vldrb.s16 q3, [r2], #8");
    code("vmullb.s16 q4, q2, q3");
    code("vadd.i32 q0, q0, q4");
    code("vmullt.s16 q4, q2, q3");
    code("vadd.i32 q1, q1, q4");
  }
  input.restart_at(kernel.block());
  Epilogue(kernel, code, "r2").write("r3");
  if (is_partial) code("vpst");
  code("vstrb{}.16 q0, [r0], #8", predicated);
}

void write_depthwise(const Microkernel& kernel, Assembly& code) {
  code("push {{r3, lr}}");
  code("vpush {{d8, d9}}");
  code.set("r3", kernel.zero_point);
  const int64_t blocks = kernel.channels / kernel.block();
  if (blocks > 1) {
    code.set("lr", blocks);
    code("dls lr, lr");
  }
  const std::string start = code.label();
  if (blocks > 0) write_depthwise_block(kernel, code, false);
  if (blocks > 1) code("le lr, {}", start);
  if (const int64_t rest = kernel.channels % kernel.block(); rest != 0) {
    code.set("r12", rest);
    code("vctp.16 r12");
    write_depthwise_block(kernel, code, true);
  }
  code("vpop {{d8, d9}}");
  code("pop {{r3, pc}}");
}

}  // namespace

void write_for_helium(const Microkernel& kernel, Assembly& code) {
  if (kernel.is_depthwise()) return write_depthwise(kernel, code);
  DenseWriter(kernel, code).write();
}

}  // namespace tenon::thumb
