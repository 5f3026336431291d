// What the lowering needs to know of a target.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::nn {

// How `tile.dot` wants its operands for one element type.
struct DotFormat {
  tenon::DType activation;
  tenon::DType weight;
  tenon::DType sum;

  // Products per lane.
  [[nodiscard]] int64_t depth() const { return sum.bits / weight.bits; }
};

// The microcontrollers that have tile.convolve.
enum class Core : uint8_t { kOther, kDsp, kHelium };

inline Core core_named(std::string_view isa) {
  return isa == "dsp" ? Core::kDsp : isa == "helium" ? Core::kHelium : Core::kOther;
}

struct Machine {
  int64_t lanes = 1;  // of 32 bits
  int64_t registers = 0;
  DotFormat int8_dot{tenon::kInt16, tenon::kInt16, tenon::kInt32};
  Core core = Core::kOther;

  // A target whose instruction set has no emitters for tile.dot counts as scalar.
  static Machine of(tenon::Target target) {
    const std::string_view isa = target.isa().text();
    if (isa != "avx2" && isa != "avx512-vnni" && isa != "neon") return {.core = core_named(isa)};
    Machine machine{target.vector_bytes().integer() / 4, target.vector_registers().integer()};
    if (machine.lanes < 2 || machine.registers < 4) return {};
    if (isa == "avx512-vnni") machine.int8_dot = {tenon::kUInt8, tenon::kInt8, tenon::kInt32};
    if (isa == "neon") machine.int8_dot = {tenon::kInt8, tenon::kInt8, tenon::kInt32};
    return machine;
  }

  [[nodiscard]] int64_t lanes_of(tenon::DType element) const { return lanes * 32 / element.bits; }

  [[nodiscard]] DotFormat dot(tenon::DType element) const {
    return element.is_float() ? DotFormat{element, element, element} : int8_dot;
  }
};

}  // namespace tenon::nn
