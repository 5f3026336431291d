#pragma once

#include <tenon/sdk.hpp>

#include "nn/operators/reference.hpp"

namespace tenon::nn {

// Reports, in one error, every operator that is still `nn.opaque`; then checks the others.
tenon::Node check_operators(tenon::Node module);

// The evaluator of every nn kind.
void evaluate_operator(tenon::Node node, Tensors operands, Tensors results);

// Checks the operators, and replaces each by a `call_tir` of a new func.
tenon::Node lower_operators(tenon::Node module);

}  // namespace tenon::nn
