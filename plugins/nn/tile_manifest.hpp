// The tile intrinsics' part of the plugin's manifest, and their components.
#pragma once

#include <tenon/kind_services.hpp>

#include "tiles.hpp"
#include "x86.hpp"

namespace nn {

template <auto Emit, int Bits>
nn::x86::Emission emit(tenon::Node node, const nn::x86::Operands& operands) {
  return Emit(Bits, node, operands);
}

}  // namespace nn

#define NN_TILE(name)                                                      \
  tenon::expander<nn::tile::expand_##name>("tile." #name),                 \
      tenon::emitter<nn::emit<nn::x86::name, 256>>("tile." #name "@avx2"), \
      tenon::emitter<nn::emit<nn::x86::name, 512>>("tile." #name "@avx512-vnni")

#define NN_TILE_COMPONENTS                                                                   \
  NN_TILE(dot), NN_TILE(rescale), NN_TILE(rescale_up), NN_TILE(narrow), NN_TILE(interleave), \
      NN_TILE(store_first)

// A raw string in a macro cannot span lines.
#define NN_TILE_KIND(name, category, signature, type, help)                                   \
  "[kind.\"tile." #name "\"]\ncategory = '" #category "'\nsignature = '" signature "'\n" type \
  "spellings = ['T.tile." #name "']\nhelp = '" help                                           \
  "'\n"                                                                                       \
  "services = ['tenon.expander/1', 'tenon.emitter/1@avx2', 'tenon.emitter/1@avx512-vnni']\n"

#define NN_TILE_MANIFEST                                                                           \
  NN_TILE_KIND(                                                                                    \
      dot, expr, "sum: number, a: number, b: number", "type = '=sum'\n",                           \
      "Adds to each lane its share of the products of a and b. All lanes may share one a.")        \
  NN_TILE_KIND(rescale, expr, "value: integer, multiplier: same, shift: same",                     \
               "type = '=value'\n",                                                                \
               "value * multiplier / 2^31 with ties up, then / 2^shift with ties away from zero.") \
  NN_TILE_KIND(rescale_up, expr, "value: integer, multiplier: same, shift: same",                  \
               "type = '=value'\n",                                                                \
               "As tile.rescale, but all ties go up, and shift is at least 2.")                    \
  NN_TILE_KIND(narrow, expr, "values: integer*; zero_point: int, low: int, high: int", "",         \
               "The lanes of all values, plus the zero point and clamped, as int8.")               \
  NN_TILE_KIND(interleave, stmt, "to: ptr!w, rows: number*", "",                                   \
               "Stores the first lane of each row, then the second of each, and so on.")           \
  NN_TILE_KIND(store_first, stmt, "to: ptr!w, value: number; count: int", "",                      \
               "Stores the first lanes of a vector.")
