// The weights are rounded ratios of the interpreter's times. They are constants, so that a model
// has a self-test on every machine or on none.
#include "c/self_test_work.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::c {
namespace {

// Convolutions and additions have evaluators in plain C++. Other operators go through generic
// numbers, one element at a time.
constexpr double kDirectTap = 4;
constexpr double kDirectElement = 30;
constexpr double kGenericTerm = 200;
constexpr double kGenericElement = 350;
constexpr double kEdgeElement = 100;  // an input is generated, and an output printed as C

double product_of(Node extents) {
  double product = 1;
  for (const Node extent : extents) product *= static_cast<double>(extent.constant().value_or(1));
  return product;
}

// Of a tensor type, or of all in a tuple type.
double elements_in(Node type) {
  if (!type.is<TupleType>()) return type.is_tensor_type() ? product_of(type[0]) : 0;
  double sum = 0;
  for (const Node item : type) sum += elements_in(item);
  return sum;
}

double elements_of(Node value) { return elements_in(value.type()); }

// A negative axis counts from the end.
double extent_of(Node value, int axis) {
  const Node shape = shape_of(value);
  const Node extent = shape[axis < 0 ? shape.size() + axis : axis];
  return static_cast<double>(std::max<int64_t>(extent.constant().value_or(1), 1));
}

// Each element of the result sums `depth` products at each of `taps` places.
double convolution_steps(Node node, double taps, double depth) {
  if (node.dtype() == kInt16)
    return elements_of(node) * (kGenericElement + taps * depth * kGenericTerm);
  return elements_of(node) * (kDirectElement + taps * (kDirectTap + depth));
}

// The terms that go into all the elements of a generic operator's result.
double terms_of(Node node) {
  const std::string_view kind = node.kind_name();
  if (kind == "nn.reduce" || kind == "nn.fold") return elements_of(node[0]);
  if (kind == "nn.convolve")
    return elements_of(node) * elements_of(node[1]) / extent_of(node[1], 0);
  if (kind == "nn.product") {  // exact for two matrices
    return std::sqrt(elements_of(node) * elements_of(node[0]) * elements_of(node[1]));
  }
  if (kind == "nn.recur") return elements_of(node) * extent_of(node[2][0], -1);
  if (kind == "nn.transpose_conv2d")
    return elements_of(node[0]) * elements_of(node[1]) / extent_of(node[1], -1);
  if (kind == "nn.batch_matmul")
    return elements_of(node) *
           extent_of(node[0], node.attr("transpose_a").integer() != 0 ? -2 : -1);
  if (kind == "nn.lstm" || kind == "nn.svdf") {
    double weights = 0;
    for (const Node operand : node.operands(1)) weights += elements_of(operand);
    return elements_of(node[0]) / extent_of(node[0], -1) * weights;
  }
  return node.attr("window") ? elements_of(node) * product_of(node.attr("window")) : 0;
}

double steps_of(Node node) {
  const std::string_view kind = node.kind_name();
  if (node.kind() < TENON_CORE_KIND_COUNT) return elements_of(node);  // at most a copy
  if (kind == "nn.add") return elements_of(node) * 2 * kDirectElement;
  if (kind == "nn.fully_connected") return convolution_steps(node, 1, extent_of(node[1], -1));
  if (kind == "nn.conv2d" || kind == "nn.depthwise_conv2d") {
    const double taps = extent_of(node[1], 1) * extent_of(node[1], 2);
    return convolution_steps(node, taps, kind == "nn.conv2d" ? extent_of(node[1], -1) : 1);
  }
  return elements_of(node) * kGenericElement + terms_of(node) * kGenericTerm;
}

}  // namespace

double largest_tensor(Graph graph) {
  double largest = 0;
  visit(graph, [&](Node node) {
    if (node.type().is_tensor_type()) largest = std::max(largest, elements_of(node));
  });
  return largest;
}

double steps_to_interpret(Graph graph) {
  double steps = 0;
  for (const Node tensor : tensors_of(graph)) steps += elements_of(tensor) * kEdgeElement;
  visit(graph, [&](Node node) {
    if (node.category() == "value") steps += steps_of(node);
  });
  return steps;
}

}  // namespace tenon::c
