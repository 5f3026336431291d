// The tile intrinsics' part of the plugin's manifest, and their components.
#pragma once

#include <tenon/kind_services.hpp>

#include "neon.hpp"
#include "thumb.hpp"
#include "tiles.hpp"
#include "x86.hpp"

namespace nn {

template <auto Emit, int Bits>
nn::x86::Emission emit(tenon::Node node, const nn::x86::Operands& operands) {
  return Emit(Bits, node, operands);
}

template <auto Emit, Core Which>
thumb::Emission emit_thumb(tenon::Node node, const thumb::Operands& operands) {
  return Emit(Which, node, operands);
}

}  // namespace nn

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

// A raw string in a macro cannot span lines.
#define NN_TILE_KIND(emitters, name, category, signature, type, help) \
  "[kind.'tile." #name                                                \
  "']\n"                                                              \
  "category = '" #category                                            \
  "'\n"                                                               \
  "signature = '" signature "'\n" type "spellings = ['T.tile." #name  \
  "']\n"                                                              \
  "services = ['tenon.expander/1', " emitters                         \
  "]\n"                                                               \
  "help = '" help "'\n"

#define NN_VECTOR_EMITTERS \
  "'tenon.emitter/1@avx2', 'tenon.emitter/1@avx512-vnni', 'tenon.emitter/1@neon'"
#define NN_THUMB_EMITTERS "'tenon.emitter/1@dsp', 'tenon.emitter/1@helium'"

#define NN_TILE_MANIFEST                                                                           \
  NN_TILE_KIND(                                                                                    \
      NN_VECTOR_EMITTERS, dot, expr, "sum: number, a: number, b: number", "type = '=sum'\n",       \
      "Adds to each lane its share of the products of a and b. All lanes may share one a.")        \
  NN_TILE_KIND(NN_VECTOR_EMITTERS, rescale, expr, "value: integer, multiplier: same, shift: same", \
               "type = '=value'\n",                                                                \
               "value * multiplier / 2^31 with ties up, then / 2^shift with ties away from zero.") \
  NN_TILE_KIND(NN_VECTOR_EMITTERS, rescale_up, expr,                                               \
               "value: integer, multiplier: same, shift: same", "type = '=value'\n",               \
               "As tile.rescale, but all ties go up, and shift is at least 2.")                    \
  NN_TILE_KIND(NN_VECTOR_EMITTERS, narrow, expr,                                                   \
               "values: integer*; zero_point: int, low: int, high: int", "",                       \
               "The lanes of all values, plus the zero point and clamped, as int8.")               \
  NN_TILE_KIND(NN_VECTOR_EMITTERS, interleave, stmt, "to: ptr!w, rows: number*", "",               \
               "Stores the first lane of each row, then the second of each, and so on.")           \
  NN_TILE_KIND(NN_VECTOR_EMITTERS, store_first, stmt, "to: ptr!w, value: number; count: int", "",  \
               "Stores the first lanes of a vector.")                                              \
  NN_TILE_KIND(                                                                                    \
      NN_THUMB_EMITTERS, convolve, stmt,                                                           \
      "to: ptr!w, source: ptr!r, table: ptr!r; core: str, channels: int, terms: int, taps: "       \
      "[int]?, pixels: int = 1, input_pitch: int = 0, output_pitch: int = 0, paired: flag = "      \
      "false, any_ratio: flag = false, zero_point: int, low: int, high: int",                      \
      "", "All the output channels of one pixel or two, from a table of packed constants.")        \
  NN_TILE_KIND(NN_THUMB_EMITTERS, copy, stmt, "to: ptr!w, source: ptr!r; count: int", "",          \
               "Copies int8, or widens it to int16. The two places do not overlap.")
