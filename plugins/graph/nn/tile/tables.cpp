#include "nn/tile/tables.hpp"

#include <algorithm>
#include <tenon/draft/kinds/nn.hpp>

#include "nn/convolution/epilogue.hpp"
#include "nn/tile/tiles.hpp"

namespace tenon::nn::tile {
namespace {

// The layout is written once, for the packer's numbers and the expander's nodes.
int64_t quotient(int64_t a, int64_t b) { return a / b; }
int64_t rest(int64_t a, int64_t b) { return a % b; }
Node quotient(Node a, int64_t b) { return binary<Div>(a, b); }
Node rest(Node a, int64_t b) { return binary<Mod>(a, b); }

// order[index]. The entries are the digits of one octal number, which spares the code a table.
constexpr int kBitsPerEntry = 3;
int64_t entry(const std::vector<int64_t>& order, int64_t index) { return order[index]; }
Node entry(const std::vector<int64_t>& order, Node index) {
  int64_t digits = 0;
  for (size_t at = 0; at < order.size(); ++at) digits |= order[at] << (kBitsPerEntry * at);
  const Node shift = rest(index, std::ssize(order)) * kBitsPerEntry;
  return binary<BitAnd>(binary<ShiftRight>(integer(digits), shift), (1 << kBitsPerEntry) - 1);
}

template <typename Index>
Index weight_place(const Microkernel& kernel, Index lane, Index term) {
  const microkernel::Form& form = kernel.form;
  if (const int64_t count = std::ssize(form.term_order); count != 0)
    term = quotient(term, count) * count + entry(form.term_order, rest(term, count));
  if (form.run == 1) return term * form.block + lane;
  return (quotient(term, form.run) * form.block + lane) * form.run + rest(term, form.run);
}

template <typename Index>
Index constant_place(const Microkernel& kernel, Index lane) {
  return kernel.form.constant_order.empty() ? lane : entry(kernel.form.constant_order, lane);
}

void pack_block(const Microkernel& kernel, std::span<const Filter> filters, int32_t* words) {
  const int64_t weight_bytes = kernel.form.weight.bytes();
  auto* const weights = reinterpret_cast<char*>(words + kernel.block());
  for (int64_t lane = 0; lane < std::ssize(filters); ++lane) {
    const Filter& filter = filters[lane];
    const bool is_second = kernel.paired && lane == 1;
    for (int64_t term = 0; term < kernel.terms; ++term) {
      const int borrow = is_second && filters[0].weights[term] < 0 ? 1 : 0;
      const auto weight = static_cast<int16_t>(filter.weights[term] - borrow);
      std::memcpy(weights + weight_place(kernel, lane, term) * weight_bytes, &weight, weight_bytes);
    }
    int32_t* const own = words + constant_place(kernel, lane);
    const Multiplier multiplier = filter.multiplier;
    own[0] = static_cast<int32_t>(is_second ? int64_t{filter.bias} * 256 + filters[0].bias
                                            : filter.bias);
    if (kernel.any_ratio) own[kernel.left_shifts_at()] = multiplier.left_shift();
    own[kernel.mantissas_at()] =
        static_cast<int32_t>(int64_t{multiplier.mantissa} * kernel.form.mantissa_factor);
    own[kernel.right_shifts_at()] =
        static_cast<int32_t>(multiplier.right_shift() * kernel.form.shift_sign);
  }
}

Buffer view_through(Nest& nest, std::string_view name, Node pointer, DType element, int64_t count) {
  const Buffer view = buffer_over(nest.bind(name, pointer), name, integer_list({count}), element);
  nest.add(decl_buffer(view));
  return view;
}

class Expansion {
 public:
  explicit Expansion(Node node) : kernel_(Microkernel::of(node)) {
    const int64_t later_pixels = kernel_.pixels - 1;
    const int64_t reach =
        kernel_.is_depthwise() ? kernel_.taps.back() + kernel_.channels : kernel_.terms;
    const int64_t words = ceil_div(kernel_.channels, kernel_.block()) * kernel_.block_words();
    const DType weight = kernel_.form.weight;
    to_ = view_through(nest_, "to", node[0], kInt8,
                       later_pixels * kernel_.output_pitch + kernel_.channels);
    from_ = view_through(nest_, "from", node[1], kernel_.form.input,
                         later_pixels * kernel_.input_pitch + reach);
    table_ = view_through(nest_, "table", node[2], kInt32, words);
    weights_ = view_through(nest_, "weights", table_.data(), weight, words * 4 / weight.bytes());
  }

  // In this order, every write precedes at least the reads that it precedes in an emitter's code.
  // So an overlap that is safe here is safe there.
  Node write() {
    const Finish finish{static_cast<int32_t>(kernel_.zero_point), static_cast<float>(kernel_.low),
                        static_cast<float>(kernel_.high)};
    nest_.loop("channel", kernel_.channels, [&](Node channel) {
      nest_.loop("pixel", kernel_.pixels, [&](Node pixel) {
        const Node block =
            nest_.bind("block", quotient(channel, kernel_.block()) * kernel_.block_words());
        const Node lane = nest_.bind("lane", rest(channel, kernel_.block()));
        const Node result =
            rescaled(sum(pixel, channel, block, lane), block + constant_place(kernel_, lane));
        nest_.add(store(to_, {pixel * kernel_.output_pitch + channel}, finished(result, finish)));
      });
    });
    return nest_.finish();
  }

 private:
  Node sum(Node pixel, Node channel, Node block, Node lane) {
    const auto by_lane = [&](Node first, Node second) {
      return make(Select::kKind, {binary<Eq>(lane, 0), first, second});
    };
    const auto stored = [&](Node in_lane, Node term) {
      const Node first = (block + kernel_.block()) * (4 / weights_.dtype().bytes());
      return cast(kInt32, load(weights_, {first + weight_place(kernel_, in_lane, term)}));
    };
    Node bias = load(table_, {block + constant_place(kernel_, lane)});
    if (kernel_.paired) bias = by_lane(bias, binary<ShiftRight>(bias - load(table_, {block}), 8));
    const Local total = nest_.local("sum", bias);
    const auto add = [&](Node term, Node source) {
      Node weight = stored(lane, term);
      if (kernel_.paired) weight = weight - lane * binary<ShiftRight>(stored(integer(0), term), 31);
      const Node value = load(from_, {pixel * kernel_.input_pitch + source});
      nest_.add(total.set(total.get() + cast(kInt32, value) * weight));
    };
    if (!kernel_.is_depthwise())
      nest_.loop("term", kernel_.terms, [&](Node term) { add(term, term); });
    for (int64_t tap = 0; tap < std::ssize(kernel_.taps); ++tap) {
      add(integer(tap), channel + kernel_.taps[tap]);
    }
    if (!kernel_.paired) return total.get();
    return by_lane(total.get(), binary<ShiftRight>(total.get() * 256, 8));
  }

  Node rescaled(Node value, Node own) {
    if (kernel_.any_ratio) {
      const Node left = load(table_, {own + kernel_.left_shifts_at()});
      value = binary<ShiftLeft>(value, binary<BitAnd>(left, 31));
    }
    Node mantissa = load(table_, {own + kernel_.mantissas_at()});
    Node shift = load(table_, {own + kernel_.right_shifts_at()});
    if (kernel_.form.mantissa_factor == 2)
      mantissa = binary<BitAnd>(binary<ShiftRight>(mantissa, 1), INT32_MAX);
    if (kernel_.form.shift_sign < 0) shift = integer(0) - shift;
    return nest_.bind("result",
                      rescale(nest_.bind("value", value), nest_.bind("mantissa", mantissa),
                              nest_.bind("shift", shift)));
  }

  Microkernel kernel_;
  Nest nest_;
  Buffer to_;
  Buffer from_;
  Buffer table_;
  Buffer weights_;
};

}  // namespace

int64_t Filter::reach() const {
  int64_t magnitudes = 0;
  for (const int8_t weight : weights) magnitudes += std::abs(weight);
  return magnitudes * 128;
}

bool can_pair(const Filter& first, const Filter& second) {
  for (size_t term = 0; term < first.weights.size(); ++term) {
    if (second.weights[term] == INT8_MIN && first.weights[term] < 0) return false;
  }
  return std::abs(int64_t{second.bias}) + second.reach() < 1 << 23;
}

void pack(const Microkernel& kernel, std::span<const Filter> filters, std::vector<int32_t>& table) {
  const size_t block = kernel.block();
  for (size_t first = 0; first < filters.size(); first += block) {
    const size_t start = table.size();
    table.resize(start + kernel.block_words());
    pack_block(kernel, filters.subspan(first, std::min(block, filters.size() - first)),
               &table[start]);
  }
}

Node copy(Node to, Node from, int64_t count) {
  return kinds::tile::Copy::make({to, from}, {{kinds::tile::Copy::Key::count, integer(count)}});
}

Node expand_convolve(Node node) { return Expansion(node).write(); }

Node expand_copy(Node node) {
  const auto [count, widens] = microkernel::Copy::of(node);
  Nest nest;
  const Buffer to = view_through(nest, "to", node[0], widens ? kInt16 : kInt8, count);
  const Buffer from = view_through(nest, "from", node[1], kInt8, count);
  nest.loop("i", count,
            [&](Node i) { nest.add(store(to, {i}, cast(to.dtype(), load(from, {i})))); });
  return nest.finish();
}

}  // namespace tenon::nn::tile
