// The tile intrinsics' part of the plugin's manifest, and their components.
#pragma once

#include <tenon/kind_services.hpp>

#include "nn/isa/neon.hpp"
#include "nn/isa/thumb.hpp"
#include "nn/isa/x86.hpp"
#include "nn/tile/tiles.hpp"

namespace tenon::nn {

template <auto Emit, int Bits>
nn::x86::Emission emit(tenon::Node node, const nn::x86::Operands& operands) {
  return Emit(Bits, node, operands);
}

template <auto Emit, Core Which>
thumb::Emission emit_thumb(tenon::Node node, const thumb::Operands& operands) {
  return Emit(Which, node, operands);
}

}  // namespace tenon::nn

#define NN_TILE(name)                                                             \
  tenon::expander<nn::tile::expand_##name>("tile." #name),                        \
      tenon::emitter<nn::emit<nn::x86::name, 256>>("tile." #name "@avx2"),        \
      tenon::emitter<nn::emit<nn::x86::name, 512>>("tile." #name "@avx512-vnni"), \
      tenon::emitter<nn::neon::name>("tile." #name "@neon")
#define NN_THUMB_TILE(name)                                                                  \
  tenon::expander<nn::tile::expand_##name>("tile." #name),                                   \
      tenon::emitter<nn::emit_thumb<nn::thumb::name, nn::Core::kDsp>>("tile." #name "@dsp"), \
      tenon::emitter<nn::emit_thumb<nn::thumb::name, nn::Core::kHelium>>("tile." #name "@helium")

#define NN_TILE_COMPONENTS                                                                   \
  NN_TILE(dot), NN_TILE(rescale), NN_TILE(rescale_up), NN_TILE(narrow), NN_TILE(interleave), \
      NN_TILE(store_first), NN_THUMB_TILE(convolve), NN_THUMB_TILE(copy)
