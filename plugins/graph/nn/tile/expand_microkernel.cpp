#include "nn/tile/microkernel.hpp"

#include <algorithm>

#include "nn/convolution/epilogue.hpp"
#include "nn/tile/tiles.hpp"

namespace tenon::nn::tile {
namespace {

constexpr int64_t kLargestCount = int64_t{1} << 28;

DType element_of(Node pointer) { return PointerType(pointer.type()).element().dtype(); }

// The layout is written once, for the packer's numbers and the expander's nodes.
int64_t quotient(int64_t a, int64_t b) { return a / b; }
int64_t rest(int64_t a, int64_t b) { return a % b; }
Node quotient(Node a, int64_t b) { return binary<Div>(a, b); }
Node rest(Node a, int64_t b) { return binary<Mod>(a, b); }

DType weight_type(const Microkernel& kernel) {
  return kernel.core == Core::kDsp && kernel.is_depthwise() ? kInt16 : kInt8;
}

int64_t weight_words(const Microkernel& kernel) {
  int64_t step = 1;
  if (!kernel.is_depthwise()) step = kernel.core == Core::kHelium ? 16 : 4 / kernel.input.bytes();
  return round_up(kernel.terms, step) * kernel.block() * weight_type(kernel).bytes() / 4;
}

template <typename Index>
Index weight_place(const Microkernel& kernel, Index lane, Index term) {
  if (kernel.is_depthwise() || kernel.input == kInt16) return term * kernel.block() + lane;
  if (kernel.core == Core::kHelium) return quotient(term, 16) * 64 + lane * 16 + rest(term, 16);
  // The DSP unpacks a word of inputs into its even and its odd bytes.
  return quotient(term, 4) * 8 + rest(term, 2) * 4 + quotient(rest(term, 4), 2) * 2 + lane;
}

// Helium's widening multiplications give the even channels, then the odd ones.
template <typename Index>
Index constant_place(const Microkernel& kernel, Index lane) {
  if (kernel.core != Core::kHelium || !kernel.is_depthwise()) return lane;
  return rest(lane, 2) * 4 + quotient(lane, 2);
}

// Of a block's words.
int64_t left_shifts_at(const Microkernel& kernel) { return kernel.block() + weight_words(kernel); }
int64_t right_shifts_at(const Microkernel& kernel) { return kernel.block_words() - kernel.block(); }
int64_t mantissas_at(const Microkernel& kernel) { return right_shifts_at(kernel) - kernel.block(); }

void pack_block(const Microkernel& kernel, std::span<const Filter> filters, int32_t* words) {
  const bool is_dsp = kernel.core == Core::kDsp;
  const int64_t weight_bytes = weight_type(kernel).bytes();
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
    if (kernel.any_ratio) own[left_shifts_at(kernel)] = multiplier.left_shift();
    own[mantissas_at(kernel)] =
        static_cast<int32_t>(int64_t{multiplier.mantissa} * (is_dsp ? 2 : 1));
    own[right_shifts_at(kernel)] = multiplier.right_shift() * (is_dsp ? 1 : -1);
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
    const DType weight = weight_type(kernel_);
    to_ = view_through(nest_, "to", node[0], kInt8,
                       later_pixels * kernel_.output_pitch + kernel_.channels);
    from_ = view_through(nest_, "from", node[1], kernel_.input,
                         later_pixels * kernel_.input_pitch + reach);
    table_ = view_through(nest_, "table", node[2], kInt32, words);
    weights_ = view_through(nest_, "weights", table_.data(), weight, words * 4 / weight.bytes());
  }

  // In this order, every write precedes at least the reads that it precedes in the assembly.
  // So an overlap that is safe here is safe there.
  Node write() {
    nest_.loop("channel", kernel_.channels, [&](Node channel) {
      nest_.loop("pixel", kernel_.pixels, [&](Node pixel) {
        const Node block =
            nest_.bind("block", quotient(channel, kernel_.block()) * kernel_.block_words());
        const Node lane = nest_.bind("lane", rest(channel, kernel_.block()));
        const Node result =
            rescaled(sum(pixel, channel, block, lane), block + constant_place(kernel_, lane));
        nest_.add(
            store(to_, {pixel * kernel_.output_pitch + channel}, finished(result, kernel_.finish)));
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
      const Node left = load(table_, {own + left_shifts_at(kernel_)});
      value = binary<ShiftLeft>(value, binary<BitAnd>(left, 31));
    }
    Node mantissa = load(table_, {own + mantissas_at(kernel_)});
    Node shift = load(table_, {own + right_shifts_at(kernel_)});
    if (kernel_.core == Core::kDsp) {
      mantissa = binary<BitAnd>(binary<ShiftRight>(mantissa, 1), INT32_MAX);
    } else {
      shift = integer(0) - shift;
    }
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

Microkernel Microkernel::of(Node node) {
  const auto number = [&](std::string_view key, int64_t least, int64_t most) {
    const int64_t value = node.attr(key).integer();
    require(node, value >= least && value <= most, std::string(key) + " is out of range");
    return value;
  };
  Microkernel kernel;
  kernel.core = core_named(node.attr("core").text());
  kernel.input = element_of(node[1]);
  kernel.channels = number("channels", 1, kLargestCount);
  kernel.terms = number("terms", 1, kLargestCount);
  kernel.taps = node.attr("taps").integers();
  kernel.pixels = number("pixels", 1, kernel.is_depthwise() ? 1 : 2);
  kernel.input_pitch = number("input_pitch", 0, kLargestCount);
  kernel.output_pitch =
      number("output_pitch", kernel.pixels == 1 ? 0 : kernel.channels, kLargestCount);
  kernel.paired = node.attr("paired").integer() != 0;
  kernel.any_ratio = node.attr("any_ratio").integer() != 0;
  const int64_t low = number("low", INT8_MIN, INT8_MAX);
  kernel.finish = {static_cast<int32_t>(number("zero_point", INT8_MIN, INT8_MAX)),
                   static_cast<float>(low), static_cast<float>(number("high", low, INT8_MAX))};

  const bool is_dense_dsp = kernel.core == Core::kDsp && !kernel.is_depthwise();
  const std::vector<int64_t>& taps = kernel.taps;
  require(node, kernel.core != Core::kOther, "core must be 'dsp' or 'helium'");
  require(node,
          element_of(node[0]) == kInt8 && element_of(node[2]) == kInt32 &&
              (kernel.input == kInt8 || (kernel.input == kInt16 && is_dense_dsp)),
          "it takes pointers to int8, int8 and int32; a dense 'dsp' one may read int16");
  require(node,
          taps.empty() || (std::ssize(taps) == kernel.terms && kernel.terms <= kMostTaps &&
                           std::is_sorted(taps.begin(), taps.end()) && taps.front() >= 0 &&
                           taps.back() <= kLargestCount),
          "there must be one tap for each term, 64 at most, from 0 upward");
  require(node, !kernel.paired || is_dense_dsp, "only a dense 'dsp' one can be paired");
  require(node,
          kernel.pixels == 1 || !is_dense_dsp ||
              (kernel.input == kInt16 && kernel.input_pitch % 2 == 0 &&
               kernel.input_pitch * 2 <= kLargestInputPitch &&
               kernel.output_pitch <= kLargestOutputPitch),
          "two pixels for 'dsp' must be int16, a whole number of words apart, and near");
  require(node, ceil_div(kernel.channels, kernel.block()) * kernel.block_words() <= kLargestCount,
          "the table is too large");
  return kernel;
}

Node Microkernel::call(Node to, Node from, Node table) const {
  return make(find_kind("tile.convolve"), {to, from, table},
              {{"core", str(core == Core::kDsp ? "dsp" : "helium")},
               {"channels", integer(channels)},
               {"terms", integer(terms)},
               {"taps", is_depthwise() ? integer_list(taps) : Node()},
               {"pixels", integer(pixels)},
               {"input_pitch", integer(pixels > 1 ? input_pitch : 0)},
               {"output_pitch", integer(pixels > 1 ? output_pitch : 0)},
               {"paired", boolean(paired)},
               {"any_ratio", boolean(any_ratio)},
               {"zero_point", integer(finish.zero_point)},
               {"low", integer(static_cast<int64_t>(finish.low))},
               {"high", integer(static_cast<int64_t>(finish.high))}});
}

int64_t Microkernel::block() const {
  const int64_t dense = core == Core::kHelium ? 4 : 2;
  return is_depthwise() ? 2 * dense : dense;
}

int64_t Microkernel::block_words() const {
  return block() * (any_ratio ? 4 : 3) + weight_words(*this);
}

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

Copy Copy::of(Node node) {
  const Copy result{node.attr("count").integer(), element_of(node[0]) == kInt16};
  require(node, result.count > 0 && result.count <= kLargestCount, "count is out of range");
  require(node, element_of(node[1]) == kInt8 && (result.widens || element_of(node[0]) == kInt8),
          "it copies int8 to int8 or int16");
  return result;
}

Node copy(Node to, Node from, int64_t count) {
  return make(find_kind("tile.copy"), {to, from}, {{"count", integer(count)}});
}

Node expand_convolve(Node node) { return Expansion(node).write(); }

Node expand_copy(Node node) {
  const int64_t count = Copy::of(node).count;
  Nest nest;
  const Buffer to = view_through(nest, "to", node[0], element_of(node[0]), count);
  const Buffer from = view_through(nest, "from", node[1], kInt8, count);
  nest.loop("i", count,
            [&](Node i) { nest.add(store(to, {i}, cast(to.dtype(), load(from, {i})))); });
  return nest.finish();
}

}  // namespace tenon::nn::tile
