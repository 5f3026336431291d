// What the reader and the operators share: element types, and the two ways to refuse.
#pragma once

#include <fmt/format.h>

#include <tenon/draft/tensors.hpp>

namespace tenon::onnx {

using namespace tensors;

inline constexpr int64_t kNewestOpset = 29;
inline constexpr int64_t kMostAxes = 32;

// Thrown for what is valid, but not supported.
struct Lack {
  std::string what;
  Tensor wanted{};  // NOLINT(readability-redundant-member-init): an operand that is not known
};

// For what is not valid.
template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> format, const Arguments&... arguments) {
  if (!holds) throw Error(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

// Of a TensorProto.DataType. Throws a Lack.
DType dtype_of(int64_t code);

}  // namespace tenon::onnx
