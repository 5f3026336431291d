// The manifest, and the one kind that fused code needs.
#include <fmt/core.h>

#include <tenon/kind_services.hpp>

#include "lower_peak/lower_peak.hpp"

namespace {

using namespace tenon;

Node expand_slide(Node slide) {
  const Node data = var("window", pointer_type(kUInt32));
  const auto words = [](Node bytes) { return binary<Div>(bytes, kUInt32.bytes()); };
  const Buffer window = buffer_over(data, "window", list({words(slide[1] + slide[2])}), kUInt32);
  const Node at = var("i", slide[1].dtype());
  return seq({let(data, slide[0]), decl_buffer(window),
              for_loop(at, integer(0, at.dtype()), words(slide[2]),
                       store(window, {at}, load(window, {at + words(slide[1])})))});
}

// Not memmove: a small C library's goes byte by byte.
constexpr std::string_view kSlide = R"(#ifdef __GNUC__
typedef struct __attribute__((may_alias)) {
  uint32_t words[4];
} tenon_grain;
#else
typedef unsigned char tenon_grain;
#endif

static void tenon_slide(void* window, int32_t distance, int32_t bytes) {
  tenon_grain* to = (tenon_grain*)window;
  const tenon_grain* from = (const tenon_grain*)(void*)((char*)window + distance);
  const tenon_grain* const end = (const tenon_grain*)(void*)((char*)window + bytes);
  while (to != end) *to++ = *from++;
})";

std::optional<Emitted> emit_slide(Node /*slide*/, const std::vector<std::string>& operands) {
  return Emitted{fmt::format("tenon_slide({}, {}, {})", operands[0], operands[1], operands[2]),
                 {std::string(kSlide)}};
}

}  // namespace

TENON_PLUGIN(R"toml(
name = "lower_peak"
version = "0.1.0"
help = "Lowers the most memory that is alive at once."

[pass.lower-peak]
help = "Takes the fastest plan that fits the pools; without sizes, the smallest."
requires = ["flat"]
options.views = { type = "bool", default = true, help = "Replace contiguous copies by views." }
options.order = { type = "bool", default = true, help = "Reorder independent layers." }
options.overlap = { type = "bool", default = true, help = "Let an output overwrite the consumed part of an input." }
options.fuse = { type = "bool", default = true, help = "Run layers in turn over line buffers." }
options.planner = { type = "string", default = "plan-pools", help = "The step that will place the storage." }

[kind."window.slide"]
category = "stmt"
signature = "window: ptr, distance: index, bytes: same"
spellings = ["T.window.slide"]
services = ["tenon.expander/1", "tenon.emitter/1@c"]
help = "Moves bytes down to the start of a word-aligned window. Both numbers are multiples of 16."
)toml",
             tenon::pass<tenon::peak::lower_peak>("lower-peak"),
             tenon::expander<expand_slide>("window.slide"),
             tenon::emitter<emit_slide>("window.slide@c"));
