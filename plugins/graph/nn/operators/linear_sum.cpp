#include "nn/operators/linear_sum.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::nn {
namespace {

constexpr int kBytes = 256;

double ratio_of(Multiplier multiplier) {
  return std::ldexp(multiplier.mantissa, multiplier.exponent - 31);
}

// The results before clamping, without the zero point, by a + 128 and b + 128.
std::vector<int32_t> tabulate(const Addition& add) {
  std::array<std::vector<int32_t>, 2> terms;
  for (const int side : {0, 1}) {
    for (int32_t byte = INT8_MIN; byte <= INT8_MAX; ++byte) {
      terms[side].push_back(rescale((byte - add.sides[side].zero_point) << Addition::kHeadroomBits,
                                    add.sides[side].multiplier));
    }
  }
  std::vector<int32_t> results;
  for (const int32_t a : terms[0]) {
    for (const int32_t b : terms[1]) results.push_back(rescale(a + b, add.multiplier));
  }
  return results;
}

// Each pair confines the offset to an interval, which is open on the side where it is clamped.
std::optional<LinearSum> with_offset(LinearSum form, const std::vector<int32_t>& results,
                                     const Finish& finish) {
  const int64_t low = static_cast<int64_t>(finish.low) - finish.zero_point;
  const int64_t high = static_cast<int64_t>(finish.high) - finish.zero_point;
  int64_t most = INT32_MAX - int64_t{128} * (std::abs(form.factors[0]) + std::abs(form.factors[1]));
  int64_t least = -most;
  for (int pair = 0; pair < kBytes * kBytes && least <= most; ++pair) {
    const int64_t product = int64_t{form.factors[0]} * (pair / kBytes + INT8_MIN) +
                            int64_t{form.factors[1]} * (pair % kBytes + INT8_MIN);
    const int64_t wanted = std::clamp<int64_t>(results[pair], low, high);
    if (wanted > low) least = std::max(least, (wanted << form.shift) - product);
    if (wanted < high) most = std::min(most, ((wanted + 1) << form.shift) - 1 - product);
  }
  if (least > most) return {};
  form.offset = static_cast<int32_t>(least);
  return form;
}

}  // namespace

std::optional<LinearSum> find_linear_sum(const Addition& add) {
  std::array<double, 2> slopes{};
  double intercept = 0;
  for (const int side : {0, 1}) {
    slopes[side] = std::ldexp(ratio_of(add.sides[side].multiplier) * ratio_of(add.multiplier),
                              Addition::kHeadroomBits);
    intercept += slopes[side] * add.sides[side].zero_point;
  }
  const double largest = 128 * (slopes[0] + slopes[1]) + std::abs(intercept) + 1;
  const int shift = 30 - std::ilogb(largest);
  if (shift < 1) return {};

  const std::vector<int32_t> results = tabulate(add);
  const auto factor = [&](int side, int nudge) {
    return static_cast<int32_t>(std::llround(std::ldexp(slopes[side], shift))) + nudge;
  };
  for (const int first : {0, -1, 1, -2, 2}) {
    for (const int second : {0, -1, 1, -2, 2}) {
      const LinearSum form{{factor(0, first), factor(1, second)}, 0, shift};
      if (const auto found = with_offset(form, results, add.finish)) return found;
    }
  }
  return {};
}

}  // namespace tenon::nn
