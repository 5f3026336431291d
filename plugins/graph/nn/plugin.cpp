// The plugin's manifest, which defines its kinds, and its components.
#include <tenon/kind_services.hpp>

#include "passes.hpp"
#include "tile_manifest.hpp"

#define NN_OPERATOR(name) tenon::evaluator<nn::evaluate_operator>("nn." #name)

TENON_PLUGIN(R"toml(
name = "nn"
version = "0.1.0"
help = "Neural network operators in int8, int16 and float32, and their loop nests."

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
spellings = ["R.nn.conv2d", "R.nn.conv2d_nhwc"]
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

[kind."nn.transpose_conv2d"]
category = "value"
signature = """input: value, filter: value, bias: value?; strides: [int] = [1, 1], \
  padding: [int] = [0, 0, 0, 0], activation: str = 'none', filter_scales: blob?, \
  input_scale: float?, input_zero_point: int = 0, output_scale: float?, \
  output_zero_point: int = 0"""
spellings = ["R.nn.transpose_conv2d"]
services = ["tenon.evaluator/1"]
help = "Adds a filter of [out, h, w, in] to the result for each input pixel; padding crops it."

[kind."nn.max_pool2d"]
category = "value"
signature = """input: value; window: [int], strides: [int] = [1, 1], \
  padding: [int] = [0, 0, 0, 0], activation: str = 'none', input_scale: float?, \
  input_zero_point: int = 0, output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.max_pool2d"]
services = ["tenon.evaluator/1"]
help = "The largest of the taps that lie inside the image."

[kind."nn.unary"]
category = "value"
signature = """input: value; function: str, alpha: float?, input_scale: float?, \
  input_zero_point: int = 0, output_scale: float?, output_zero_point: int = 0, \
  float32_product: flag = false"""
spellings = ["R.nn.unary"]
services = ["tenon.evaluator/1"]
help = "An activation or other function of each element; 'convert' changes its quantization."

[kind."nn.binary"]
category = "value"
signature = """a: value, b: value; function: str, activation: str = 'none', a_scale: float?, \
  a_zero_point: int = 0, b_scale: float?, b_zero_point: int = 0, output_scale: float?, \
  output_zero_point: int = 0, \
  float32_product: flag = false"""
spellings = ["R.nn.binary"]
services = ["tenon.evaluator/1"]
help = "add, sub, mul, div, minimum, maximum, prelu or squared_difference, with broadcasting."

[kind."nn.reduce"]
category = "value"
signature = """input: value; function: str, axes: [int], input_scale: float?, \
  input_zero_point: int = 0, output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.reduce"]
services = ["tenon.evaluator/1"]
help = "sum, mean, max, min, arg_max or arg_min over some axes."

[kind."nn.log_softmax"]
category = "value"
signature = """input: value; input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.log_softmax"]
services = ["tenon.evaluator/1"]
help = "The logarithm of softmax."

[kind."nn.strided"]
category = "value"
signature = "input: value; extents: [int], strides: [int], offset: int = 0"
spellings = ["R.nn.strided"]
services = ["tenon.evaluator/1"]
help = "The input's elements at offset + sum(index * stride), for each index within the extents."

[kind."nn.concatenate"]
category = "value"
signature = "inputs: value*; axis: int"
spellings = ["R.nn.concatenate"]
services = ["tenon.evaluator/1"]
help = "Joins tensors along an axis."

[kind."nn.pad"]
category = "value"
signature = "input: value; before: [int], after: [int], value: any"
spellings = ["R.nn.pad"]
services = ["tenon.evaluator/1"]
help = "Surrounds a tensor with one stored value."

[kind."nn.gather"]
category = "value"
signature = "input: value, indices: value; axis: int = 0"
spellings = ["R.nn.gather"]
services = ["tenon.evaluator/1"]
help = "Picks slices along an axis."

[kind."nn.resize"]
category = "value"
signature = """input: value; bilinear: flag = false, align_corners: flag = false, \
  half_pixel_centers: flag = false"""
spellings = ["R.nn.resize"]
services = ["tenon.evaluator/1"]
help = "Scales images to the result's size: by nearest neighbours, unless it is bilinear."

[kind."nn.batch_matmul"]
category = "value"
signature = """a: value, b: value; transpose_a: flag = false, transpose_b: flag = false, \
  float32_product: flag = false, a_scale: float?, a_zero_point: int = 0, b_scale: float?, \
  b_zero_point: int = 0, output_scale: float?, output_zero_point: int = 0"""
spellings = ["R.nn.batch_matmul"]
services = ["tenon.evaluator/1"]
help = "Multiplies matrices in the last two axes; the others broadcast."

[kind."nn.svdf"]
category = "value"
signature = """input: value, state: value, feature_filter: value, time_filter: value, \
  bias: value?; rank: int, activation: str = 'none', feature_scale: float?, time_scale: float?, \
  state_scale: float?, state_zero_point: int = 0, input_scale: float?, input_zero_point: int = 0, \
  output_scale: float?, output_zero_point: int = 0, \
  float32_product: flag = false"""
spellings = ["R.nn.svdf"]
services = ["tenon.evaluator/1"]
help = "Filters the input, then the history of that. Gives the output and the next state."

[kind."nn.lstm"]
category = "value"
signature = """input: value, hidden: value, cell: value, weights: value*; \
  time_major: flag = false, cell_clip: float?, filter_scales: blob?, \
  float32_product: flag = false, input_scale: float?, input_zero_point: int = 0, \
  hidden_scale: float?, hidden_zero_point: int = 0, cell_scale: float?"""
spellings = ["R.nn.lstm"]
services = ["tenon.evaluator/1"]
help = "An LSTM over a sequence. Gives the outputs, and the last hidden and cell states."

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
             NN_OPERATOR(transpose_conv2d), NN_OPERATOR(max_pool2d), NN_OPERATOR(unary),
             NN_OPERATOR(binary), NN_OPERATOR(reduce), NN_OPERATOR(log_softmax),
             NN_OPERATOR(strided), NN_OPERATOR(concatenate), NN_OPERATOR(pad), NN_OPERATOR(gather),
             NN_OPERATOR(resize), NN_OPERATOR(batch_matmul), NN_OPERATOR(svdf), NN_OPERATOR(lstm),
             NN_TILE_COMPONENTS);
