#include "staging.hpp"

#include <algorithm>

namespace nn {

using namespace tenon;

StagedInput::StagedInput(const Convolution& conv, Kernel& kernel, int64_t overrun)
    : conv_(conv),
      nest_(kernel.nest),
      element_(kernel.machine.dot(conv.dtype).activation),
      widest_(kernel.machine.lanes_of(element_)),
      // Bytes have no room for the zero point to come off.
      shift_(element_ == kUInt8  ? 128
             : element_ == kInt8 ? 0
                                 : -conv.input_zero_point),
      pitch_(conv.columns.input * conv.input_channels()),
      input_(nest_.view(kernel.inputs[0], {conv.batch * conv.rows.input * pitch_})) {
  const bool padded = conv.rows.is_padded() || conv.columns.is_padded();
  if (element_ == conv.dtype && !padded && overrun == 0) return;
  pitch_ = padded_pitch(conv);
  staged_ = nest_.scratch("staged", conv.rows.span() * pitch_ + overrun, element_);
}

void StagedInput::fill(Node first, int64_t count) const {
  nest_.cover(count, widest_, [&](Node at, int64_t lanes) {
    const Node zeros = integer(zero(), element_.with_lanes(static_cast<int>(lanes)));
    nest_.add(store_lanes(staged_, first + at, zeros));
  });
}

void StagedInput::copy(Node to, Node from, int64_t count) const {
  nest_.cover(count, widest_, [&](Node at, int64_t lanes) {
    const DType type = element_.with_lanes(static_cast<int>(lanes));
    const Node loaded = load_lanes(input_, from + at, lanes);
    const Node value = type.bits == 8 ? reinterpret(type, loaded) : cast(type, loaded);
    nest_.add(store_lanes(staged_, to + at, shift_ == 0 ? value : value + shift_));
  });
}

Node StagedInput::stage(Node image) const {
  const int64_t channels = conv_.input_channels();
  const int64_t input_pitch = conv_.columns.input * channels;
  const Node source = image * (conv_.rows.input * input_pitch);
  if (!staged_) return source;

  const int64_t top = std::min(conv_.rows.before, conv_.rows.span());
  const int64_t height = std::min(conv_.rows.input, conv_.rows.span() - top);
  const int64_t left = std::min(conv_.columns.before * channels, pitch_);
  const int64_t width = std::min(input_pitch, pitch_ - left);
  fill(integer(0), top * pitch_);
  if (width == pitch_ && width == input_pitch) {
    copy(integer(top * pitch_), source, height * pitch_);
  } else {
    nest_.loop("y", height, [&](Node y) {
      const Node row = (y + top) * pitch_;
      fill(row, left);
      copy(row + left, source + y * input_pitch, width);
      fill(row + (left + width), pitch_ - left - width);
    });
  }
  const int64_t end = (top + height) * pitch_;
  fill(integer(end), staged_.shape()[0].integer() - end);
  return integer(0);
}

}  // namespace nn
