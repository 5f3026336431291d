#pragma once

#include <tenon/sdk.hpp>

namespace tenon::onnx {

// A module whose operators are `onnx.operator`s of unknown types. Functions are inlined.
Node read_model(std::string_view path, std::string_view contents);

}  // namespace tenon::onnx
