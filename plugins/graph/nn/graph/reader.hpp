// Reads and checks what many nn kinds have in common. Errors name the node's kind.
#pragma once

#include <fmt/core.h>

#include "nn/graph/operators.hpp"

namespace tenon::nn {

// A stored q means scale * (q - zero_point).
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
};

class Reader {
 public:
  // Keeps every index, padding included, within an int32.
  static constexpr int64_t kMaxElements = int64_t{1} << 30;

  explicit Reader(tenon::Node node) : node_(node) {}

  // Of the result, or of the first if there are several.
  [[nodiscard]] tenon::DType dtype() const { return result_type().dtype(); }
  [[nodiscard]] bool is_quantized() const { return dtype().is_integer(); }

  template <typename... Arguments>
  void require(bool holds, fmt::format_string<Arguments...> format,
               Arguments&&... arguments) const {
    if (!holds) fail(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // That the result is int8, int16 or float32.
  void require_activations() const;

  // `value` is a tensor, or its type.
  [[nodiscard]] Shape shape(tenon::Node value, std::string_view role, tenon::DType element,
                            std::optional<size_t> rank = {}) const;
  void require_shape(tenon::Node value, std::string_view role, tenon::DType element,
                     const Shape& expected) const;
  [[nodiscard]] Shape result_shape() const { return shape(result_type(), "result", dtype()); }
  void require_result(const Shape& expected) const {
    require_shape(result_type(), "result", dtype(), expected);
  }

  // Brings shapes to one rank, and gives the one to which they broadcast.
  [[nodiscard]] Shape broadcast(Shape& a, Shape& b) const;

  // From SIDE_scale and SIDE_zero_point. The element type defaults to the result's; floats have
  // neither attribute.
  [[nodiscard]] Quantization quantization(std::string_view side, tenon::DType element = {}) const;
  [[nodiscard]] Multiplier multiplier(double ratio) const;
  [[nodiscard]] Finish finish() const;

  // Of two scales: rounded to float32 if the node has the flag `float32_product`.
  [[nodiscard]] double product(double a, double b) const;
  [[nodiscard]] double quotient(double a, double b) const;

  [[nodiscard]] Shape integers(std::string_view key, size_t count, int64_t least) const;
  [[nodiscard]] size_t axis(int64_t number, size_t rank) const;
  [[nodiscard]] bool flag(std::string_view key) const { return node_.attr(key).integer() != 0; }
  [[nodiscard]] std::string_view choice(std::string_view key,
                                        std::initializer_list<std::string_view> choices) const;

  // Slides over `input`; the result must be [batch, rows, columns, channels] of the slides.
  [[nodiscard]] Window window(const Shape& input, const Shape& taps, const Shape& dilations,
                              int64_t channels) const;

 private:
  [[noreturn]] void fail(const std::string& message) const;
  [[nodiscard]] tenon::Node result_type() const {
    return node_.type().is<tenon::TupleType>() ? node_.type()[0] : node_.type();
  }

  tenon::Node node_;
};

// The largest size that an integer of this type has, less its zero point.
int64_t reach_of(tenon::DType element, int32_t zero_point = 0);

// With no activation: the zero point, and all that the type holds.
Finish whole_range(tenon::DType element, int32_t zero_point = 0);

}  // namespace tenon::nn
