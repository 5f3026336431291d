// The operators that are described as steps. Each function checks a node as the readers of
// operators.hpp do, and gives what computes it. Its inputs are the node's operands, in order.
#pragma once

#include "nn/nests/steps.hpp"

namespace tenon::nn {

using Recipe = std::function<void(Steps&)>;

namespace recipe {

// elementwise.cpp
Recipe unary(Node node);
Recipe binary(Node node);

// copies.cpp
Recipe strided(Node node);
Recipe concatenate(Node node);
Recipe pad(Node node);
Recipe gather(Node node);
Recipe resize(Node node);

// reductions.cpp
Recipe average_pool2d(Node node);
Recipe max_pool2d(Node node);
Recipe reduce(Node node);

// softmax.cpp
Recipe softmax(Node node);
Recipe log_softmax(Node node);

// products.cpp
Recipe convolution(const Convolution& conv);  // what the tuned nests do not take
Recipe batch_matmul(Node node);
Recipe svdf(Node node);
Recipe lstm(Node node);

}  // namespace recipe

// The logistic function and tanh of int16, by interpolation in one table. They take 3 * 4096 times
// the real argument, and give 15 fraction bits.
class Sigmoids {
 public:
  explicit Sigmoids(Steps& steps);
  [[nodiscard]] Number logistic(const Number& argument) const { return interpolate(argument, 9); }
  [[nodiscard]] Number tanh(const Number& argument) const { return interpolate(argument, 8); }

 private:
  [[nodiscard]] Number interpolate(const Number& argument, int fraction_bits) const;

  Steps& steps_;
  Array table_;
};

inline Number real_logistic(const Number& value) {
  return 1.0F / (real_function(tenon::Exp::kKind, 0.0F - value) + 1.0F);
}

}  // namespace tenon::nn
