// Translates TFLite's builtin operators to the kinds of the nn plugin.
#pragma once

#include <functional>
#include <string>
#include <tenon/sdk.hpp>
#include <vector>

#include "support/tflite/model.hpp"

namespace tflite {

using tenon::Node;
using tenon::Nodes;
using Shape = std::vector<int64_t>;

// Why an operator has no translation. Empty if it is not known at all.
struct Lack {
  std::string reason;
};

Node type_of(const Tensor& tensor);

// One operator, and what translating it needs. Every check throws MalformedModel or Lack. That
// shapes fit together is left to the kinds' own checks.
class Translator {
 public:
  Translator(const Model& model, const Operator& source, std::function<Node(int32_t)> values)
      : op(source), model_(model), values_(std::move(values)) {}

  // A value for each output, or one tuple of them and of the next values of `updated`.
  Nodes translate();

  [[noreturn]] void malformed(std::string_view what) const;

  [[nodiscard]] bool has_input(size_t position) const;
  [[nodiscard]] const Tensor& input(size_t position) const;
  [[nodiscard]] const Tensor& output() const;
  [[nodiscard]] const Tensor& output(size_t position) const;

  [[nodiscard]] Node value(size_t position) const { return values_(input(position).index); }
  [[nodiscard]] Node optional_value(size_t position) const {
    return has_input(position) ? value(position) : Node();
  }

  // The elements of a constant input of int32 or int64, such as a permutation.
  [[nodiscard]] Shape integers(size_t position, std::string_view role) const;

  template <typename Scalar>
  [[nodiscard]] Scalar option(int slot, Scalar fallback = {}) const {
    return op.options.scalar<Scalar>(slot, fallback);
  }

  void set(std::string_view key, Node attribute) { attrs_.emplace_back(key, attribute); }
  void set_flag(std::string_view key, int slot) {
    set(key, tenon::boolean(option<uint8_t>(slot) != 0));
  }

  // A node with the attributes set since the last one.
  Node make(std::string_view kind, Nodes operands, Node type);
  Nodes finish(std::string_view kind, Nodes operands) {
    return {make(kind, std::move(operands), type_of(output()))};
  }

  const Operator& op;
  std::vector<int32_t> updated;  // variable tensors

 private:
  const Model& model_;
  std::function<Node(int32_t)> values_;
  tenon::Attrs attrs_;
};

struct Builtin {
  std::string_view name;
  int options_type;  // in the schema's union; 0 if the options are not read
  Nodes (*translate)(Translator&);
};

// The operators that compute, and those that only move elements.
std::span<const Builtin> layers();
std::span<const Builtin> movements();

}  // namespace tflite
