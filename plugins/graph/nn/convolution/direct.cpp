// Convolutions for targets without vectors. A few output channels share each load of the input;
// taps in the padding are skipped by the loops' bounds.
#include <algorithm>

#include "nn/convolution/epilogue.hpp"
#include "nn/nests/lowering.hpp"
#include "nn/nests/steps.hpp"
#include "nn/tile/tiles.hpp"

namespace tenon::nn {
namespace {

// Sums that stay in registers on a 32-bit core, beside pointers and counters.
constexpr int64_t kSums = 4;

class DirectConvolution {
 public:
  DirectConvolution(const Convolution& conv, Kernel& kernel)
      : conv_(conv),
        nest_(kernel.nest),
        per_channel_(conv.is_depthwise()),
        groups_(per_channel_ ? 1 : conv.groups),
        group_channels_(conv.channels / groups_),
        filter_size_(conv.rows.taps * conv.columns.taps * conv.depth),
        // Skipped taps must add nothing, so with padding the zero point cannot move to the bias.
        // Layers that share their weights can then share the bias too.
        folds_zero_point_(!conv.rows.is_padded() && !conv.columns.is_padded() &&
                          !kernel.shares_weights),
        input_(nest_.view(kernel.inputs[0], {conv.batch, conv.rows.input, conv.columns.input,
                                             conv.input_channels()})),
        output_(nest_.view(kernel.output,
                           {conv.batch, conv.rows.output, conv.columns.output, conv.channels})),
        rescaler_(nest_, conv.multipliers, 1, is_rectified(conv.finish)) {
    if (conv.dtype.is_float()) {
      const DType stored = conv.filter.dtype();
      weights_ = stored == kInt8     ? pack<int8_t>()
                 : stored.bits == 16 ? pack<uint16_t>()
                                     : pack<float>();
      if (stored == kInt8) scales_ = nest_.constant("scales", kFloat32, conv.filter_scales);
      if (conv.bias) bias_ = nest_.constant("bias", kFloat32, elements_of<float>(conv.bias));
    } else {
      weights_ = pack<int8_t>();
      const int32_t zero = folds_zero_point_ ? conv.input_zero_point : 0;
      bias_ = nest_.constant("bias", kInt32, folded_bias(conv, zero));
    }
  }

  void write() {
    nest_.loop("n", conv_.batch, [&](Node n) {
      nest_.loop("y", conv_.rows.output, [&](Node y) {
        nest_.loop("x", conv_.columns.output, [&](Node x) {
          nest_.loop("group", groups_, [&](Node group) {
            const Node first = group * group_channels_;
            nest_.loop("block", group_channels_ / kSums, [&](Node block) {
              write_block({n, y, x}, group, first + block * kSums, kSums);
            });
            if (const int64_t rest = group_channels_ % kSums; rest != 0) {
              write_block({n, y, x}, group, first + (group_channels_ - rest), rest);
            }
          });
        });
      });
    });
  }

 private:
  struct Pixel {
    Node n, y, x;
  };

  // In the order of use: [block][row][column][level][channel of the block].
  template <typename Element>
  Buffer pack() {
    const auto filter = elements_of<Element>(conv_.filter);
    std::vector<Element> packed;
    for (int64_t first = 0, width = 0; first < conv_.channels; first += width) {
      width = std::min(kSums, group_channels_ - first % group_channels_);
      for (int64_t term = 0; term < filter_size_; ++term) {
        const int64_t tap = term / conv_.depth;
        for (int64_t channel = first; channel < first + width; ++channel) {
          packed.push_back(filter[conv_.filter_index(
              channel, tap / conv_.columns.taps, tap % conv_.columns.taps, term % conv_.depth)]);
        }
      }
    }
    return nest_.constant("weights", conv_.filter.dtype(), packed);
  }

  Node read_input(const Pixel& at, Node channel) {
    const Node value = load(input_, {at.n, at.y, at.x, channel});
    if (conv_.dtype.is_float() || folds_zero_point_) return nest_.bind("value", value);
    return nest_.bind("value", cast(kInt32, value) - conv_.input_zero_point);
  }

  [[nodiscard]] Node weight(Node index) const {
    const Node stored = load(weights_, {index});
    if (scales_) return cast(kFloat32, cast(kInt32, stored) - conv_.filter_zero_point);
    return cast(conv_.dtype, stored);
  }

  void write_block(const Pixel& at, Node group, Node first, int64_t width) {
    const Slide& rows = conv_.rows;
    const Slide& columns = conv_.columns;
    std::vector<Local> sums;
    for (int64_t index = 0; index < width; ++index) {
      const bool starts_at_bias = !conv_.dtype.is_float();
      sums.push_back(nest_.local("sum", starts_at_bias ? load(bias_, {first + index}) : real(0)));
    }
    const auto accumulate = [&](Node i, Node j, Node level) {
      const Pixel source{at.n, at.y * rows.stride + i * rows.dilation - rows.before,
                         at.x * columns.stride + j * columns.dilation - columns.before};
      const Node weights =
          first * filter_size_ + ((i * columns.taps + j) * conv_.depth + level) * width;
      const Node shared = per_channel_ ? Node() : read_input(source, group * conv_.depth + level);
      for (int64_t index = 0; index < width; ++index) {
        const Node value = per_channel_ ? read_input(source, first + index) : shared;
        nest_.add(sums[index].set(tile::dot(sums[index].get(), value, weight(weights + index))));
      }
    };
    const auto row_taps = taps_inside(rows, Number(at.y));
    const auto column_taps = taps_inside(columns, Number(at.x));
    nest_.loop("i", row_taps.first.node(), row_taps.second.node(), [&](Node i) {
      nest_.loop("j", column_taps.first.node(), column_taps.second.node(), [&](Node j) {
        nest_.loop("level", conv_.depth, [&](Node level) { accumulate(i, j, level); });
      });
    });
    for (int64_t index = 0; index < width; ++index) {
      const Node channel = first + index;
      Node result = rescaler_.at(channel)(sums[index].get());
      if (scales_) result = result * load(scales_, {channel});
      // Added last, a float bias gives the reference's very bits.
      if (conv_.dtype.is_float() && bias_) result = result + load(bias_, {channel});
      result = finished(nest_.bind("result", result), conv_.finish);
      nest_.add(store(output_, {at.n, at.y, at.x, channel}, result));
    }
  }

  const Convolution& conv_;
  Nest& nest_;
  bool per_channel_;  // each output channel reads its own input channel
  int64_t groups_;
  int64_t group_channels_;
  int64_t filter_size_;
  bool folds_zero_point_;
  Buffer input_;
  Buffer output_;
  Rescaler rescaler_;
  Buffer weights_;
  Buffer scales_;  // for floats whose weights are int8
  Buffer bias_;
};

}  // namespace

std::vector<int32_t> folded_bias(const Convolution& conv, int32_t zero) {
  const auto filter = elements_of<int8_t>(conv.filter);
  const int64_t filter_size = std::ssize(filter) / conv.channels;
  std::vector<int32_t> bias = elements_of<int32_t>(conv.bias);
  bias.resize(conv.channels);
  const int64_t stride = conv.filter_has_channels_last ? conv.channels : 1;
  for (int64_t channel = 0; channel < conv.channels; ++channel) {
    const int8_t* const weights = &filter[conv.filter_index(channel, 0, 0, 0)];
    int64_t sum = 0;
    for (int64_t term = 0; term < filter_size; ++term) sum += weights[term * stride];
    bias[channel] = static_cast<int32_t>(bias[channel] - sum * zero);
  }
  return bias;
}

void lower_directly(const Convolution& conv, Kernel& kernel) {
  DirectConvolution(conv, kernel).write();
}

}  // namespace tenon::nn
