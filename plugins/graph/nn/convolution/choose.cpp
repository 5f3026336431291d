// Picks the nest of a convolution: the target's microkernel, else vector tiles, else scalar loops.
#include <algorithm>

#include "nn/convolution/patches.hpp"
#include "nn/convolution/staging.hpp"
#include "nn/convolution/tiled.hpp"

namespace tenon::nn {
namespace {

// A very wide dilation can make the padding dwarf the image.
bool is_worth_staging(const Convolution& conv) {
  constexpr double kSmall = 1 << 16;
  constexpr double kLargest = 1 << 28;
  const double padded =
      static_cast<double>(conv.rows.span()) * static_cast<double>(StagedInput::padded_pitch(conv));
  const auto image =
      static_cast<double>(conv.rows.input * conv.columns.input * conv.input_channels());
  return padded <= std::clamp(16 * image, kSmall, kLargest);
}

// How many rows of a pointwise layer's image count as one, so that tiles may span the ends of short
// rows. A large image is cut into pieces that stay in the first cache.
int64_t rows_to_join(const Convolution& conv, const Machine& machine) {
  constexpr int64_t kFirstCache = 32 << 10;
  const int64_t row_bytes =
      conv.columns.input * conv.input_channels() * machine.dot(conv.dtype).activation.bytes();
  if (conv.rows.input * row_bytes <= Nest::kLargestLocal) return conv.rows.input;
  int64_t rows = std::max<int64_t>(kFirstCache / row_bytes, 1);
  while (conv.rows.input % rows != 0) --rows;
  return rows;
}

void apply_epilogue(const Convolution& conv, Kernel& kernel) {
  if (!kernel.epilogue) return;
  kernel.nest.loop("pixel", conv.batch * conv.rows.output * conv.columns.output, [&](Node pixel) {
    kernel.nest.loop("channel", conv.channels, [&](Node channel) {
      kernel.nest.add(kernel.epilogue(pixel * conv.channels + channel, channel));
    });
  });
}

}  // namespace

void lower(const Convolution& conv, Kernel& kernel) {
  if (option("for_gpu").integer() != 0) return lower_for_gpu(conv, kernel);
  if (lower_by_patches(conv, kernel)) return;
  // A target with microkernels is firmware. Vector tiles would hold shared weights once for each
  // layer, and narrow ones widened.
  if ((kernel.shares_weights || conv.has_narrow_filter()) && !kernel.machine.microkernels.empty())
    return lower_directly(conv, kernel);
  if (kernel.machine.lanes == 1 || !is_worth_staging(conv)) {
    lower_directly(conv, kernel);
    return apply_epilogue(conv, kernel);
  }
  Convolution reshaped = conv.with_wide_filter();
  if (conv.rows.is_pointwise() && conv.columns.is_pointwise()) {
    const int64_t joined = rows_to_join(conv, kernel.machine);
    reshaped.columns.input = reshaped.columns.output = joined * conv.columns.input;
    reshaped.rows.input = reshaped.rows.output = conv.rows.input / joined;
  }
  lower_in_tiles(reshaped, kernel);
}

}  // namespace tenon::nn
