// The plugin's manifest, which defines its kinds, and its components.
#include <tenon/kind_services.hpp>

#include "passes.hpp"
#include "reference.hpp"
#include "tile_manifest.hpp"

namespace {

template <auto Read>
void compute(tenon::Node node, nn::Tensors operands, nn::Tensors results) {
  const auto checked = Read(node);
  nn::compute(checked, operands, results.front());
}

}  // namespace

#define NN_OPERATOR(name) tenon::evaluator<compute<nn::read_##name>>("nn." #name)

TENON_PLUGIN(R"toml(
name = "nn"
version = "0.1.0"
help = "Neural network operators in int8 and float32, and their loop nests."

[pass.check-nn]
help = "Lists all the operators of a model that are not supported, and checks the others."

[pass.lower-nn]
help = "Checks the operators, and turns each into a func of loops that is tiled for the target."
options.skip_zero_filters = { type = "bool", default = true, help = "On Cortex-M, leaves out channels whose result no input can change, where that pays." }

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
)toml" NN_TILE_MANIFEST,
             tenon::pass<nn::check_operators>("check-nn"),
             tenon::pass<nn::lower_operators>("lower-nn"), NN_OPERATOR(conv2d),
             NN_OPERATOR(depthwise_conv2d), NN_OPERATOR(fully_connected),
             NN_OPERATOR(average_pool2d), NN_OPERATOR(add), NN_OPERATOR(softmax),
             NN_TILE_COMPONENTS);
