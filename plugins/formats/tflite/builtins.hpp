// Translates TFLite's builtin operators to the kinds of the nn plugin.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <tenon/sdk.hpp>
#include <vector>

#include "plumbing/tflite_file/model.hpp"
#include "tflite/options.hpp"

namespace tenon::tflite {

using Shape = std::vector<int64_t>;

inline constexpr int64_t kDropped = -1;  // in a shape, marks an axis that a result does not have
inline constexpr int kInt32Code = 2, kInt64Code = 4;  // among the schema's tensor types

// Why an operator has no translation. Empty if it is not known at all.
struct Lack {
  std::string reason;
};

Node type_of(const Tensor& tensor);
int64_t count_of(Node type);

struct Builtin;

// One operator, and what translating it needs. Checks throw MalformedModel or Lack. Where a kind's
// operands and attributes determine its shape, the kind's own checks compare it.
class Translator {
 public:
  Translator(const Model& model, const Operator& source, std::function<Node(int32_t)> values)
      : op(source), model_(model), values_(std::move(values)) {}

  // A value for each output, or one tuple of them and of the next values of `updated`.
  Nodes translate();

  [[noreturn]] void malformed(std::string_view what) const;

  // That the file stores this shape for a result. A valid model may hold a placeholder there, so
  // this throws a plain tenon::Error.
  void require_result(const Shape& shape, size_t position = 0) const;
  [[nodiscard]] size_t axis_among(int64_t axis, size_t rank) const;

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

  // For options that repeat the number of operands, or the result's type. Files may omit them.
  void require_count(int slot, size_t count) const;
  void require_index_type(int slot) const;

  template <typename Scalar>
  [[nodiscard]] Scalar option(int slot, Scalar fallback = {}) const {
    return op.options.scalar<Scalar>(slot, fallback);
  }

  void set(std::string_view key, Node attribute) { attrs_.emplace_back(key, attribute); }
  void set_flag(std::string_view key, int slot) {
    set(key, tenon::boolean(option<uint8_t>(slot) != 0));
  }

  // A node with the attributes set since the last one; or a constant, if it works out a size.
  Node make(std::string_view kind, Nodes operands, Node type);
  Nodes finish(std::string_view kind, Nodes operands) {
    return {make(kind, std::move(operands), type_of(output()))};
  }

  const Operator& op;
  std::vector<int32_t> updated;  // variable tensors

 private:
  Nodes translate_as(const Builtin& builtin);

  const Model& model_;
  std::function<Node(int32_t)> values_;
  tenon::Attrs attrs_;
  mutable std::set<size_t> inputs_read_;
};

struct Builtin {
  std::string_view name;
  OptionsTable options;
  Nodes (*translate)(Translator&);
};

// The operators that compute, and those that only move elements.
std::span<const Builtin> layers();
std::span<const Builtin> movements();

}  // namespace tenon::tflite
