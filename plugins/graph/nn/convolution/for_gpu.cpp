// A convolution as a GPU's passes want it: a loop for each axis of the result, around one sum of
// products over a whole window. In the padding stands the input's zero point, which the bias takes
// out again.
#include "nn/convolution/epilogue.hpp"
#include "nn/nests/in_range.hpp"
#include "nn/nests/lowering.hpp"

namespace tenon::nn {
namespace {

class GpuConvolution {
 public:
  GpuConvolution(const Convolution& conv, Kernel& kernel)
      : conv_(conv),
        nest_(kernel.nest),
        epilogue_(kernel.epilogue),
        input_(nest_.view(kernel.inputs[0], {conv.batch, conv.rows.input, conv.columns.input,
                                             conv.input_channels()})),
        output_(nest_.view(kernel.output,
                           {conv.batch, conv.rows.output, conv.columns.output, conv.channels})),
        rescaler_(nest_, conv.multipliers, 1, is_rectified(conv.finish)) {
    if (conv.dtype.is_float()) {
      weights_ = nest_.constant("weights", kFloat32, elements_of<float>(conv.filter));
      if (conv.bias) bias_ = nest_.constant("bias", kFloat32, elements_of<float>(conv.bias));
    } else {
      weights_ = nest_.constant("weights", kInt8, elements_of<int8_t>(conv.filter));
      bias_ = nest_.constant("bias", kInt32, folded_bias(conv, conv.input_zero_point));
    }
  }

  void write() {
    const int64_t width = conv_.channels / conv_.groups;
    nest_.loop("n", conv_.batch, [&](Node n) {
      nest_.loop("y", conv_.rows.output, [&](Node y) {
        nest_.loop("x", conv_.columns.output, [&](Node x) {
          nest_.loop("group", conv_.groups, [&](Node group) {
            nest_.loop("channel", width, [&](Node channel) {
              write_result(n, y, x, group, group * width + channel);
            });
          });
        });
      });
    });
  }

 private:
  [[nodiscard]] Node input_at(Node n, Node row, Node column, Node channel) const {
    Node is_inside;
    for (const auto& [place, slide] : {std::pair(row, conv_.rows), {column, conv_.columns}}) {
      if (slide.is_padded()) is_inside = and_in_range(is_inside, place, integer(slide.input));
    }
    const Node value = load(input_, {n, row, column, channel});
    if (!is_inside) return value;
    const int32_t zero = conv_.dtype.is_float() ? 0 : conv_.input_zero_point;
    return make(IfThenElse::kKind, {is_inside, value, integer(zero, conv_.dtype)});
  }

  [[nodiscard]] Node weight_at(Node channel, Node i, Node j, Node level) const {
    const Node index = channel * conv_.filter_index(1, 0, 0, 0) +
                       i * conv_.filter_index(0, 1, 0, 0) + j * conv_.filter_index(0, 0, 1, 0) +
                       level * conv_.filter_index(0, 0, 0, 1);
    return load(weights_, {index});
  }

  void write_result(Node n, Node y, Node x, Node group, Node channel) {
    const Slide& rows = conv_.rows;
    const Slide& columns = conv_.columns;
    const DType wide = conv_.dtype.is_float() ? kFloat32 : kInt32;
    const Local sum = nest_.local("sum", integer(0, wide));
    nest_.loop("i", rows.taps, [&](Node i) {
      nest_.loop("j", columns.taps, [&](Node j) {
        nest_.loop("level", conv_.depth, [&](Node level) {
          const Node value = input_at(n, y * rows.stride + i * rows.dilation - rows.before,
                                      x * columns.stride + j * columns.dilation - columns.before,
                                      group * conv_.depth + level);
          nest_.add(
              sum.set(sum.get() + cast(wide, value) * cast(wide, weight_at(channel, i, j, level))));
        });
      });
    });
    const Node total = nest_.bind("total", bias_ ? sum.get() + load(bias_, {channel}) : sum.get());
    const Node result = nest_.bind("result", rescaler_.at(channel)(total));
    nest_.add(store(output_, {n, y, x, channel}, finished(result, conv_.finish)));
    if (!epilogue_) return;
    const Node pixel = (n * rows.output + y) * columns.output + x;
    nest_.add(epilogue_(pixel * conv_.channels + channel, channel));
  }

  const Convolution& conv_;
  Nest& nest_;
  const Epilogue& epilogue_;
  Buffer input_;
  Buffer output_;
  Rescaler rescaler_;
  Buffer weights_;
  Buffer bias_;
};

}  // namespace

void lower_for_gpu(const Convolution& conv, Kernel& kernel) {
  GpuConvolution(conv.with_wide_filter(), kernel).write();
}

}  // namespace tenon::nn
