// The plugin's manifest, which defines its kinds, and its components.
#include <tenon/kind_services.hpp>

#include "passes.hpp"
#include "reference.hpp"
#include "tiles.hpp"
#include "x86.hpp"

namespace {

template <auto Read>
void compute(tenon::Node node, nn::Tensors operands, nn::Tensors results) {
  const auto checked = Read(node);
  nn::compute(checked, operands, results.front());
}

template <auto Emit, int Bits>
nn::x86::Emission emit(tenon::Node node, const nn::x86::Operands& operands) {
  return Emit(Bits, node, operands);
}

}  // namespace

#define NN_OPERATOR(name) tenon::evaluator<compute<nn::read_##name>>("nn." #name)
#define NN_TILE(name)                                                  \
  tenon::expander<nn::tile::expand_##name>("tile." #name),             \
      tenon::emitter<emit<nn::x86::name, 256>>("tile." #name "@avx2"), \
      tenon::emitter<emit<nn::x86::name, 512>>("tile." #name "@avx512-vnni")

TENON_PLUGIN(R"toml(
name = "nn"
version = "0.1.0"
help = "Neural network operators in int8 and float32, and their loop nests."

[pass.check-nn]
help = "Lists all the operators of a model that are not supported, and checks the others."

[pass.lower-nn]
help = "Checks the operators, and turns each into a func of loops that is tiled for the target."

[kind."nn.conv2d"]
category = "value"
signature = """input: value, filter: value, bias: value?; strides: [int] = [1, 1], padding: [int] \
  = [0, 0, 0, 0], dilations: [int] = [1, 1], activation: str = 'none', \
  filter_scales: blob?, input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.conv2d"]
services = ["tenon.evaluator/1"]
help = "Convolves [n, h, w, in] with a filter of [out, h, w, in / groups]."

[kind."nn.depthwise_conv2d"]
category = "value"
signature = """input: value, filter: value, bias: value?; strides: [int] = [1, 1], padding: [int] \
  = [0, 0, 0, 0], dilations: [int] = [1, 1], activation: str = 'none', \
  filter_scales: blob?, input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.depthwise_conv2d"]
services = ["tenon.evaluator/1"]
help = "Convolves each channel by itself, with a filter of [1, h, w, in * multiplier]."

[kind."nn.fully_connected"]
category = "value"
signature = """input: value, filter: value, bias: value?; activation: str = 'none', \
  filter_scales: blob?, input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0, \
  float32_product: flag = false"""
spellings = ["R.nn.fully_connected"]
services = ["tenon.evaluator/1"]
help = "Multiplies rows of the input by a filter of [out, in]."

[kind."nn.average_pool2d"]
category = "value"
signature = """input: value; window: [int], strides: [int] = [1, 1], padding: [int] = [0, 0, 0, \
  0], activation: str = 'none', input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.average_pool2d"]
services = ["tenon.evaluator/1"]
help = "The mean of the taps that lie inside the image."

[kind."nn.add"]
category = "value"
signature = """a: value, b: value; activation: str = 'none', a_scale: float?, a_zero_point: int = \
  0, b_scale: float?, b_zero_point: int = 0, output_scale: float?, \
  output_zero_point: int = 0"""
spellings = ["R.nn.add"]
services = ["tenon.evaluator/1"]
help = "a + b, with broadcasting."

[kind."nn.softmax"]
category = "value"
signature = """input: value; beta: float?, input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.softmax"]
services = ["tenon.evaluator/1"]
help = "exp(beta * input), normalized along the last axis."

[kind."nn.opaque"]
category = "value"
signature = """inputs: [value]; name: str, custom: flag = false, options: blob?, reason: str?, \
  absent_inputs: [int]?, input_quantization: [map]?, output_quantization: [map]?"""
spellings = ["R.nn.opaque"]
help = "An operator of a model that has no kind, kept for another pass to take over."

[kind."tile.dot"]
category = "expr"
signature = "sum: number, a: number, b: number"
type = "=sum"
spellings = ["T.tile.dot"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "Adds to each lane its share of the products of a and b. All lanes may share one a."

[kind."tile.rescale"]
category = "expr"
signature = "value: integer, multiplier: same, shift: same"
type = "=value"
spellings = ["T.tile.rescale"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "value * multiplier / 2^31 with ties up, then / 2^shift with ties away from zero."

[kind."tile.rescale_up"]
category = "expr"
signature = "value: integer, multiplier: same, shift: same"
type = "=value"
spellings = ["T.tile.rescale_up"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "As tile.rescale, but all ties go up, and shift is at least 2."

[kind."tile.narrow"]
category = "expr"
signature = "values: integer*; zero_point: int, low: int, high: int"
spellings = ["T.tile.narrow"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "The lanes of all values, plus the zero point and clamped, as int8."

[kind."tile.interleave"]
category = "stmt"
signature = "to: ptr!w, rows: number*"
spellings = ["T.tile.interleave"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "Stores the first lane of each row, then the second of each, and so on."

[kind."tile.store_first"]
category = "stmt"
signature = "to: ptr!w, value: number; count: int"
spellings = ["T.tile.store_first"]
services = ["tenon.expander/1", "tenon.emitter/1@avx2", "tenon.emitter/1@avx512-vnni"]
help = "Stores the first lanes of a vector."
)toml",
             tenon::pass<nn::check_operators>("check-nn"),
             tenon::pass<nn::lower_operators>("lower-nn"), NN_OPERATOR(conv2d),
             NN_OPERATOR(depthwise_conv2d), NN_OPERATOR(fully_connected),
             NN_OPERATOR(average_pool2d), NN_OPERATOR(add), NN_OPERATOR(softmax), NN_TILE(dot),
             NN_TILE(rescale), NN_TILE(rescale_up), NN_TILE(narrow), NN_TILE(interleave),
             NN_TILE(store_first));
