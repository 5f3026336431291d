// The launcher's functions for memory that outlasts a launch: the weights, and the state.
#include <fmt/core.h>

#include "cuda/launcher.hpp"

namespace tenon::cuda {
namespace {

// In all of these {0} is "cuda" or "hip", and {1} the prefix.
constexpr std::string_view kEmbeddedConstants =
    R"(static __device__ __align__(256) char tenon_constants[] = {2};

static int tenon_find_constants(void** constants) {{
  return tenon_check({0}GetSymbolAddress(constants, tenon_constants));
}}

)";

constexpr std::string_view kGivenConstantsHeader = R"(
/* The size of {1}_constants.bin, which holds the weights. */
int64_t {1}_constants_bytes(void);

/* Says where that file's bytes lie in the current GPU's memory, aligned to 32 bytes. Call it once
 * for each GPU, before any launch there. All launches read them, and none writes them. */
int {1}_set_constants(const void* constants);
)";

constexpr std::string_view kGivenConstants = R"(enum {{ tenon_most_gpus = 256 }};
static const void* tenon_constants[tenon_most_gpus];

extern "C" int64_t {1}_constants_bytes(void) {{ return {2}; }}

extern "C" int {1}_set_constants(const void* constants) {{
  int gpu = 0;
  if (const int status = tenon_check({0}GetDevice(&gpu))) return status;
  if (gpu >= tenon_most_gpus) return tenon_fail({0}ErrorInvalidValue, "there are too many GPUs");
  if ((uintptr_t)constants % 32 != 0)
    return tenon_fail({0}ErrorInvalidValue, "the constants must be aligned to 32 bytes");
  tenon_constants[gpu] = constants;
  return 0;
}}

static int tenon_find_constants(void** constants) {{
  int gpu = 0;
  if (const int status = tenon_check({0}GetDevice(&gpu))) return status;
  if (gpu < tenon_most_gpus && (*constants = (void*)tenon_constants[gpu])) return 0;
  return tenon_fail({0}ErrorInvalidValue,
                    "copy {1}_constants.bin to this GPU and call {1}_set_constants, or build with "
                    "cuda.embedded_bytes=0");
}}

)";

constexpr std::string_view kStateHeader = R"(
/* The device memory that {1}_launch needs as `state`, aligned to 32 bytes. It is kept from one
 * launch to the next, so each stream of inputs needs its own. */
int64_t {1}_state_bytes(void);

/* Enqueues what gives the state its initial contents. It must precede the first launch. */
int {1}_reset(void* state, void* stream);
)";

constexpr std::string_view kState = R"(extern "C" int64_t {1}_state_bytes(void) {{ return {2}; }}

extern "C" int {1}_reset(void* state, void* stream) {{
  {0}Error_t status = {0}Success;
{3}  return tenon_check(status);
}}

)";

}  // namespace

Launcher print_constants(Node image, std::string_view isa, const std::string& prefix) {
  if (!image) return {};
  const std::string_view bytes = image.text();
  const int64_t most = option("embedded_bytes").integer();
  if (most == 0 || std::ssize(bytes) <= most)
    return {"", fmt::format(kEmbeddedConstants, isa, prefix, c_printer::c_string(bytes))};
  return {fmt::format(kGivenConstantsHeader, isa, prefix),
          fmt::format(kGivenConstants, isa, prefix, bytes.size())};
}

Launcher print_state(const gpu::State& state, std::string_view isa, const std::string& prefix) {
  if (state.pieces.empty()) return {};
  std::string steps;
  for (const gpu::State::Piece& piece : state.pieces) {
    const std::string call =
        piece.is_uniform()
            ? fmt::format("MemsetAsync((char*)state + {}, {}, {}", piece.offset,
                          piece.initial.empty() ? 0 : static_cast<uint8_t>(piece.initial[0]),
                          piece.initial.size())
            : fmt::format("MemcpyAsync((char*)state + {}, {}, {}, {}MemcpyHostToDevice",
                          piece.offset, c_printer::c_string(piece.initial), piece.initial.size(),
                          isa);
    steps += fmt::format("  if (status == {0}Success) status = {0}{1}, ({0}Stream_t)stream);\n",
                         isa, call);
  }
  return {fmt::format(kStateHeader, isa, prefix),
          fmt::format(kState, isa, prefix, state.bytes, steps)};
}

}  // namespace tenon::cuda
