// Translates TFLite's builtin operators to the kinds of the nn plugin.
#pragma once

#include <string>
#include <tenon/sdk.hpp>
#include <variant>
#include <vector>

#include "support/tflite/model.hpp"

namespace tflite {

// A graph value, short of its operands and type.
struct Translation {
  std::string_view kind;
  std::vector<int32_t> inputs;  // tensors; may be kAbsentTensor
  tenon::Attrs attrs;
};

// Why an operator has no translation. Empty if it is not known at all.
struct Lack {
  std::string reason;
};

// Whether some forms of this operator have a translation.
bool is_known(const Operator& op);

// Throws MalformedModel. That shapes fit together is left to the kinds' own checks.
std::variant<Translation, Lack> translate(const Model& model, const Operator& op);

}  // namespace tflite
