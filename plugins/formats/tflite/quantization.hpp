// Checks of the scales and zero points that no kind is given, since its arithmetic takes them for
// granted. Each throws Lack.
#pragma once

#include "tflite/builtins.hpp"

namespace tenon::tflite {

inline bool is_real(const Tensor& tensor) { return tensor.type.name == "float32"; }

// For operators that pass stored integers on as they are. Those must mean the same on
// both sides, to within one step.
void require_same_quantization(const Tensor& input, const Tensor& output);

void require_symmetric(const Tensor& filter);

// A bias is added to the sums as it is stored, so it must have their scale. Converters share a bias
// of zeros among layers, so another scale passes unless it moves a result by more than `step`.
void require_scale_of_sums(const Translator& it, size_t position, const Tensor& input,
                           const Tensor& filter, double step);

}  // namespace tenon::tflite
