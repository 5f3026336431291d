// Folds the small tensors of integers in which a model works out its sizes, from constants and from
// the shapes of other tensors. Keras does that for a batch of unknown size.
#pragma once

#include <optional>

#include "tflite/builtins.hpp"

namespace tenon::tflite {

// A constant of int32 or int64.
Node integer_constant(Node type, const Shape& numbers);

// The result of an operator that does arithmetic on such constants; nothing for any other.
std::optional<Node> fold_arithmetic(const Translator& it);

// A constant in place of a value that moves the elements of such constants; else the value itself.
Node fold_movement(Node value);

}  // namespace tenon::tflite
