// The tile intrinsics in NEON with dot products. Each emitter declines, which leaves the node to
// its expander, unless the operands are whole registers of the types that it expects.
#include <fmt/format.h>
#include <sys/auxv.h>

#include <algorithm>
#include <tenon/draft/cpu_probe.hpp>
#include <tenon/draft/kinds/nn.hpp>
#include <tenon/kind_services.hpp>

namespace tenon::neon {
namespace {

using Operands = std::vector<std::string>;
using Emission = std::optional<Emitted>;

constexpr DType kInts = kInt32.with_lanes(4);
constexpr DType kFloats = kFloat32.with_lanes(4);
constexpr DType kBytes = kInt8.with_lanes(16);

// The shift rounds ties up. Below zero they must go down, unless the shift is by 0.
constexpr std::string_view kRescale =
    R"(static inline int32x4_t tile_rescale(int32x4_t value, int32x4_t multiplier, int32x4_t shift) {
  const int32x4_t high = vqrdmulhq_s32(value, multiplier);
  return vrshlq_s32(vqaddq_s32(high, vshrq_n_s32(high & -shift, 31)), -shift);
})";

constexpr std::string_view kNarrow =
    R"(static inline tenon_{0} tile_narrow_{0}(int32x4_t a, int32x4_t b, int32x4_t c, int32x4_t d,
    int16_t zero_point, int8_t low, int8_t high) {{
  const int16x8_t ab = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), vdupq_n_s16(zero_point));
  const int16x8_t cd = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), vdupq_n_s16(zero_point));
  int8x16_t bytes = vqmovn_high_s16(vqmovn_s16(ab), cd);
  tenon_{0} result;
  if (low > -128) bytes = vmaxq_s8(bytes, vdupq_n_s8(low));
  if (high < 127) bytes = vminq_s8(bytes, vdupq_n_s8(high));
  __builtin_memcpy(&result, &bytes, sizeof result);
  return result;
}})";

constexpr std::string_view kStoreFirst =
    R"(static inline void tile_store_first_{0}(void* to, tenon_{0} value, unsigned bytes) {{
  __builtin_memcpy(to, &value, bytes);
}})";

Emitted with_header(std::string code, std::string_view function = {}) {
  Emitted emitted{std::move(code), {"#include <arm_neon.h>"}};
  if (!function.empty()) emitted.declarations.emplace_back(function);
  return emitted;
}

bool all_have_type(const Nodes& values, DType type) {
  return std::ranges::all_of(values, [&](Node value) { return value.dtype() == type; });
}

Emission dot(Node node, const Operands& operands) {
  const DType a = node[1].dtype();
  const DType b = node[2].dtype();
  if (node.dtype() == kFloats && b == kFloats && a.scalar() == kFloat32 &&
      (a == b || a.lanes == 1)) {
    return with_header(fmt::format(
        "(tenon_float32x4)vfmaq_f32((float32x4_t){}, {}({}), (float32x4_t){})", operands[0],
        a == b ? "(float32x4_t)" : "vdupq_n_f32", operands[1], operands[2]));
  }
  if (node.dtype() != kInts || b != kBytes || (a != b && a != kInt8.with_lanes(4))) return {};
  const std::string spread =
      a == b ? operands[1] : fmt::format("vdupq_n_s32((int32_t){})", operands[1]);
  return with_header(
      fmt::format("(tenon_int32x4)vdotq_s32((int32x4_t){}, (int8x16_t){}, (int8x16_t){})",
                  operands[0], spread, operands[2]));
}

Emission rescale(Node node, const Operands& operands) {
  if (node.dtype() != kInts) return {};
  return with_header(fmt::format("(tenon_int32x4)tile_rescale((int32x4_t){})",
                                 fmt::join(operands, ", (int32x4_t)")),
                     kRescale);
}

Emission rescale_up(Node node, const Operands& operands) {
  if (node.dtype() != kInts) return {};
  return with_header(fmt::format(
      "(tenon_int32x4)vrshlq_s32(vqrdmulhq_s32((int32x4_t){}, (int32x4_t){}), -(int32x4_t){})",
      operands[0], operands[1], operands[2]));
}

Emission narrow(Node node, const Operands& operands) {
  const int count = static_cast<int>(node.size());
  if ((count != 1 && count != 2 && count != 4) || !all_have_type(node.operands(), kInts) ||
      node.dtype() != kInt8.with_lanes(count * 4)) {
    return {};
  }
  Operands arguments;
  for (int part = 0; part < 4; ++part) arguments.push_back("(int32x4_t)" + operands[part % count]);
  const kinds::tile::Narrow narrowing(node);
  for (const Node limit : {narrowing.zero_point(), narrowing.low(), narrowing.high()}) {
    const int64_t value = limit.integer();
    if (kInt8.wrap(value) != value) return {};
    arguments.push_back(std::to_string(value));
  }
  const std::string type = node.dtype().name();
  return with_header(fmt::format("tile_narrow_{}({})", type, fmt::join(arguments, ", ")),
                     fmt::format(kNarrow, type));
}

Emission interleave(Node node, const Operands& operands) {
  if (node.size() != 5 || !all_have_type(node.operands(1), kBytes)) return {};
  return with_header(fmt::format("vst4q_s8((int8_t*){}, ((int8x16x4_t){{{{(int8x16_t){}}}}}))",
                                 operands[0],
                                 fmt::join(operands.begin() + 1, operands.end(), ", (int8x16_t)")));
}

Emission store_first(Node node, const Operands& operands) {
  const DType type = node[1].dtype();
  const int64_t count = kinds::tile::StoreFirst(node).count().integer();
  if (type.lanes == 1 || count < 1 || count > type.lanes) return {};
  return with_header(fmt::format("tile_store_first_{}({}, {}, {})", type.name(), operands[0],
                                 operands[1], count * type.scalar().bytes()),
                     fmt::format(kStoreFirst, type.name()));
}

Emission emit(Node node, const Operands& operands) {
  if (node.is<kinds::tile::Dot>()) return dot(node, operands);
  if (node.is<kinds::tile::Rescale>()) return rescale(node, operands);
  if (node.is<kinds::tile::RescaleUp>()) return rescale_up(node, operands);
  if (node.is<kinds::tile::Narrow>()) return narrow(node, operands);
  if (node.is<kinds::tile::Interleave>()) return interleave(node, operands);
  return store_first(node, operands);
}

bool has([[maybe_unused]] std::string_view feature) {
#ifdef __aarch64__
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return false;
}

}  // namespace
}  // namespace tenon::neon

TENON_COMPONENTS(tenon::emitter<tenon::neon::emit>("*@neon"),
                 tenon::cpu_probe<tenon::neon::has>("neon"));
