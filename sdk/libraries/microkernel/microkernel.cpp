#include <algorithm>
#include <numeric>
#include <string>
#include <tenon/draft/catalog.hpp>
#include <tenon/draft/microkernel.hpp>
#include <tenon/draft/rounding.hpp>

namespace tenon::microkernel {
namespace {

constexpr int64_t kLargestCount = int64_t{1} << 28;
constexpr int64_t kLargestBlock = 256;
constexpr size_t kLongestOrder = 8;

void require(Node node, bool holds, std::string_view what) {
  if (!holds) throw Error(node.location(), std::string(node.kind_name()).append(": ").append(what));
}

int64_t number_in(Node node, std::string_view key, int64_t least, int64_t most) {
  const int64_t value = node.attr(key).integer();
  require(node, value >= least && value <= most, std::string(key) + " is out of range");
  return value;
}

DType element_of(Node pointer) { return PointerType(pointer.type()).element().dtype(); }

DType narrow_type_in(Node info, std::string_view key) {
  const std::string_view name = info.attr(key).text();
  require(info, name == "int8" || name == "int16", std::string(key) + " must be int8 or int16");
  return name == "int8" ? kInt8 : kInt16;
}

std::vector<int64_t> order_in(Node info, std::string_view key) {
  std::vector<int64_t> order = info.attr(key).integers();
  std::vector<int64_t> each(std::min(order.size(), kLongestOrder));
  std::iota(each.begin(), each.end(), 0);
  require(info, std::ranges::is_permutation(order, each),
          std::string(key) + " must list each number from 0 once, and 8 at most");
  return order;
}

Form read_form(Node info) {
  Form form;
  form.isa = info.attr("isa").text();
  form.is_depthwise = info.attr("depthwise").integer() != 0;
  form.input = narrow_type_in(info, "input");
  form.weight = narrow_type_in(info, "weight");
  form.block = number_in(info, "block", 1, kLargestBlock);
  form.pixels = number_in(info, "pixels", 1, form.is_depthwise ? 1 : kLargestBlock);
  form.run = number_in(info, "run", 1, kLargestBlock);
  form.term_order = order_in(info, "term_order");
  form.constant_order = order_in(info, "constant_order");
  form.mantissa_factor = number_in(info, "mantissa_factor", 1, 2);
  form.shift_sign = info.attr("negates_shifts").integer() != 0 ? -1 : 1;
  form.pairs = info.attr("pairs").integer() != 0;
  form.input_reach = number_in(info, "input_reach", 0, INT32_MAX);
  form.output_reach = number_in(info, "output_reach", 0, INT32_MAX);
  form.term_cost = info.attr("term_cost").real();
  require(info, form.constant_order.empty() || std::ssize(form.constant_order) == form.block,
          "constant_order needs a place for each channel of a block");
  require(info, !form.pairs || (form.block == 2 && form.weight == kInt8),
          "pairs needs a block of 2 channels, and weights of int8");
  require(info, !form.is_depthwise || form.input == kInt8, "a depthwise one reads int8");
  return form;
}

Form form_for(Node node) {
  const std::string_view isa = node.attr("core").text();
  const bool is_depthwise = node.attr("taps").size() != 0;
  for (const Form& form : forms_of(isa)) {
    if (form.is_depthwise == is_depthwise && form.input == element_of(node[1])) return form;
  }
  throw Error(node.location(), std::string("tile.convolve: no plugin gives the core '")
                                   .append(isa)
                                   .append(is_depthwise ? "' a depthwise" : "' a dense")
                                   .append(" microkernel that reads ")
                                   .append(element_of(node[1]).name()));
}

}  // namespace

std::vector<Form> forms_of(std::string_view isa) {
  std::vector<Form> forms;
  for (const Node info : catalog("microkernels")) {
    if (info.attr("isa").text() != isa) continue;
    const Form form = read_form(info);
    // An emitter is written for one layout, so no table may take the place of another.
    for (const Form& other : forms) {
      require(info, other.is_depthwise != form.is_depthwise || other.input != form.input,
              "a pipeline or another plugin describes the same microkernel again");
    }
    forms.push_back(form);
  }
  return forms;
}

Microkernel Microkernel::of(Node node) {
  Microkernel kernel;
  kernel.form = form_for(node);
  kernel.channels = number_in(node, "channels", 1, kLargestCount);
  kernel.terms = number_in(node, "terms", 1, kLargestCount);
  kernel.taps = node.attr("taps").integers();
  kernel.pixels = number_in(node, "pixels", 1, kernel.form.pixels);
  kernel.input_pitch = number_in(node, "input_pitch", 0, kLargestCount);
  kernel.output_pitch =
      number_in(node, "output_pitch", kernel.pixels == 1 ? 0 : kernel.channels, kLargestCount);
  kernel.paired = node.attr("paired").integer() != 0;
  kernel.any_ratio = node.attr("any_ratio").integer() != 0;
  kernel.zero_point = number_in(node, "zero_point", INT8_MIN, INT8_MAX);
  kernel.low = number_in(node, "low", INT8_MIN, INT8_MAX);
  kernel.high = number_in(node, "high", kernel.low, INT8_MAX);

  const std::vector<int64_t>& taps = kernel.taps;
  require(node, element_of(node[0]) == kInt8 && element_of(node[2]) == kInt32,
          "it writes int8, and its table is of int32");
  require(node,
          taps.empty() || (std::ssize(taps) == kernel.terms && kernel.terms <= kMostTaps &&
                           std::is_sorted(taps.begin(), taps.end()) && taps.front() >= 0 &&
                           taps.back() <= kLargestCount),
          "there must be one tap for each term, 64 at most, from 0 upward");
  require(node, !kernel.paired || kernel.form.pairs, "this microkernel cannot be paired");
  require(node, kernel.reaches(kernel.pixels),
          "the pixels must be near, and those of int16 a whole number of words apart");
  require(node, ceil_div(kernel.channels, kernel.block()) * kernel.block_words() <= kLargestCount,
          "the table is too large");
  return kernel;
}

Node Microkernel::call(Node to, Node source, Node table) const {
  return make(find_kind("tile.convolve"), {to, source, table},
              {{"core", str(form.isa)},
               {"channels", integer(channels)},
               {"terms", integer(terms)},
               {"taps", is_depthwise() ? integer_list(taps) : Node()},
               {"pixels", integer(pixels)},
               {"input_pitch", integer(pixels > 1 ? input_pitch : 0)},
               {"output_pitch", integer(pixels > 1 ? output_pitch : 0)},
               {"paired", boolean(paired)},
               {"any_ratio", boolean(any_ratio)},
               {"zero_point", integer(zero_point)},
               {"low", integer(low)},
               {"high", integer(high)}});
}

bool Microkernel::reaches(int64_t count) const {
  if (count == 1) return true;
  const bool is_aligned = form.input == kInt8 || input_pitch % 2 == 0;
  return count <= form.pixels && is_aligned &&
         (count - 1) * input_pitch * form.input.bytes() <= form.input_reach &&
         (count - 1) * output_pitch <= form.output_reach;
}

int64_t Microkernel::weight_words() const {
  const int64_t step = std::lcm(form.run, std::max<int64_t>(std::ssize(form.term_order), 1));
  return ceil_div(round_up(terms, step) * block() * form.weight.bytes(), 4);
}

Copy Copy::of(Node node) {
  const Copy result{number_in(node, "count", 1, kLargestCount), element_of(node[0]) == kInt16};
  require(node, element_of(node[1]) == kInt8 && (result.widens || element_of(node[0]) == kInt8),
          "it copies int8 to int8 or int16");
  return result;
}

}  // namespace tenon::microkernel
