// The builtin operators that only move elements. Each works out its result's shape, and compares it
// with the one that the file stores. Plain numbers are slots of the schema's options tables.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tenon/scalars.hpp>

#include "tflite/builtins.hpp"
#include "tflite/quantization.hpp"
#include "tflite/sizes.hpp"

namespace tenon::tflite {
namespace {

void require_same_type(const Translator& it, const Tensor& input, const Tensor& output) {
  if (input.type.name != output.type.name) it.malformed("changes the type of its elements");
  if (input.type.name.starts_with("float") && input.type.bytes != 4) {
    throw Lack{fmt::format("{} activations", input.type.name)};
  }
  require_same_quantization(input, output);
}

Shape integers(const Translator& it, size_t position, std::string_view role, size_t count) {
  Shape numbers = it.integers(position, role);
  if (numbers.size() != count) it.malformed(fmt::format("needs {} of {} numbers", role, count));
  return numbers;
}

Node reshaped(Node value, Node type) {
  return fold_movement(tenon::make(tenon::Reshape::kKind, {value}, {}, type));
}

// What PAD fills with.
Node stored_zero(const Tensor& tensor) {
  return integer(tensor.type.bytes <= 2 && !tensor.zero_points.empty() ? tensor.zero_points[0] : 0);
}

// A box of a tensor's elements, in any order of its axes.
struct View {
  Shape extents;
  Shape strides;
  int64_t offset = 0;

  explicit View(const Shape& shape) : extents(shape), strides(shape.size(), 1) {
    for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  }

  void slice(const Translator& it, size_t axis, int64_t first, int64_t count, int64_t step = 1) {
    const int64_t last = first + (count - 1) * step;
    if (count < 1 || std::min(first, last) < 0 || std::max(first, last) >= extents[axis]) {
      it.malformed(fmt::format("selects nothing, or too much, along axis {}", axis));
    }
    offset += first * strides[axis];
    extents[axis] = count;
    strides[axis] *= count == 1 ? 1 : step;
  }

  [[nodiscard]] View permuted(const Shape& order) const {
    View result = *this;
    for (size_t axis = 0; axis < order.size(); ++axis) {
      result.extents[axis] = extents[order[axis]];
      result.strides[axis] = strides[order[axis]];
    }
    return result;
  }

  Node read(Translator& it, size_t input = 0, size_t output = 0) const {
    require_same_type(it, it.input(input), it.output(output));
    return read(it, it.value(input), type_of(it.output(output)));
  }

  Node read(Translator& it, Node source, Node type) const {
    int64_t count = 1;
    bool is_in_order = true;
    for (size_t axis = extents.size(); axis-- > 0; count *= extents[axis]) {
      is_in_order = is_in_order && (extents[axis] == 1 || strides[axis] == count);
    }
    if (is_in_order && count == count_of(source.type()) && count == count_of(type)) {
      return reshaped(source, type);
    }
    it.set("extents", integer_list(extents));
    it.set("strides", integer_list(strides));
    it.set("offset", integer(offset));
    return it.make("nn.strided", {source}, type);
  }
};

Nodes reshape_to(Translator& it, const Shape& shape) {
  it.require_result(shape);
  if (it.input(0).type.name != it.output().type.name ||
      it.input(0).elements() != it.output().elements()) {
    it.malformed("changes the type or the number of elements");
  }
  require_same_quantization(it.input(0), it.output());
  return {reshaped(it.value(0), type_of(it.output()))};
}

// As in LiteRT, an operand of one dimension comes before the option, in which [0] is a scalar.
Shape stated_shape(const Translator& it) {
  const std::vector<int32_t> option = it.op.options.scalars<int32_t>(ReshapeOptions::new_shape);
  if (it.has_input(1) && (it.input(1).shape.size() == 1 || option.empty()))
    return it.integers(1, "a size");
  if (option.empty()) return it.output().shape;  // nothing else states it
  return option == std::vector{0} ? Shape() : Shape(option.begin(), option.end());
}

Nodes reshape(Translator& it) {
  Shape shape = stated_shape(it);
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    int64_t rest = it.input(0).elements();
    *open = 1;
    for (const int64_t extent : shape) {
      if (extent < 1 || rest % extent != 0) it.malformed("has a size that its input cannot fill");
      rest /= extent;
    }
    *open = rest;
  }
  return reshape_to(it, shape);
}

Nodes squeeze(Translator& it) {
  Shape shape = it.input(0).shape;
  const std::vector<int32_t> axes = it.op.options.scalars<int32_t>(SqueezeOptions::squeeze_dims);
  for (const int32_t named : axes) {
    const size_t axis = it.axis_among(named, shape.size());
    if (it.input(0).shape[axis] != 1) it.malformed("drops an axis whose extent is not 1");
    shape[axis] = kDropped;
  }
  std::erase(shape, axes.empty() ? 1 : kDropped);
  return reshape_to(it, shape);
}

Nodes expand_dims(Translator& it) {
  Shape shape = it.input(0).shape;
  const size_t axis = it.axis_among(integers(it, 1, "an axis", 1)[0], shape.size() + 1);
  shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  return reshape_to(it, shape);
}

Nodes shape(Translator& it) {
  const Shape& extents = it.input(0).shape;
  const Node type = type_of(it.output());
  const tenon::DType dtype = type.dtype();
  if (!dtype.is_signed() || dtype.bits < 32) it.malformed("needs a result of int32 or int64");
  it.require_index_type(ShapeOptions::out_type);
  it.require_result({std::ssize(extents)});
  return {integer_constant(type, extents)};
}

Nodes transpose(Translator& it) {
  const Shape& input = it.input(0).shape;
  Shape order = integers(it, 1, "a permutation", input.size());
  for (int64_t& axis : order) axis = static_cast<int64_t>(it.axis_among(axis, input.size()));
  for (const int64_t axis : order) {
    if (std::count(order.begin(), order.end(), axis) != 1) it.malformed("repeats an axis");
  }
  const View view = View(input).permuted(order);
  it.require_result(view.extents);
  return {view.read(it)};
}

Nodes exchange_space_and_depth(Translator& it) {
  const bool to_depth = it.op.name == "SPACE_TO_DEPTH";
  const Shape input = type_of(it.input(0))[0].integers();
  const int64_t block = it.option<int32_t>(SpaceToDepthOptions::block_size);
  if (input.size() != 4 || block < 1 ||
      (to_depth ? input[1] % block + input[2] % block : input[3] % (block * block)) != 0) {
    it.malformed("needs images that its blocks divide");
  }
  it.require_result(
      to_depth ? Shape{input[0], input[1] / block, input[2] / block, input[3] * block * block}
               : Shape{input[0], input[1] * block, input[2] * block, input[3] / (block * block)});
  const Shape& image = to_depth ? input : it.output().shape;
  const int64_t rows = image[0] * image[1] / block;
  const int64_t columns = image[2] / block;
  const View view(
      Shape{rows, to_depth ? block : columns, to_depth ? columns : block, block * image[3]});
  return {view.permuted({0, 2, 1, 3}).read(it)};
}

// SPACE_TO_BATCH_ND and its inverse, which surround a dilated convolution in older models.
Nodes exchange_space_and_batch(Translator& it) {
  const bool to_batch = it.op.name == "SPACE_TO_BATCH_ND";
  require_same_type(it, it.input(0), it.output());
  const Shape& image = (to_batch ? it.input(0) : it.output()).shape;
  const Shape& batched = (to_batch ? it.output() : it.input(0)).shape;
  const size_t rank = image.size();
  if (rank < 3 || rank > 4 || batched.size() != rank) it.malformed("needs 3 or 4 dimensions");
  Shape blocks = integers(it, 1, "a block", rank - 2);
  const Shape margins = integers(it, 2, "a margin", 2 * blocks.size());
  Shape before(rank);
  Shape after(rank);
  Shape padded = image;
  int64_t phases = 1;
  for (size_t axis = 1; axis + 1 < rank; ++axis) {
    padded[axis] += (before[axis] = margins[2 * axis - 2]) + (after[axis] = margins[2 * axis - 1]);
    if (blocks[axis - 1] < 1 || padded[axis] != batched[axis] * blocks[axis - 1]) {
      it.malformed("needs images that its blocks divide");
    }
    phases *= blocks[axis - 1];
  }
  if (batched[0] % phases != 0 || batched[0] / phases != image[0] ||
      batched.back() != image.back()) {
    it.malformed("changes the number of elements");
  }
  blocks.resize(2, 1);
  const int64_t columns = rank == 4 ? batched[2] : 1;
  const Node padded_type = tensor_type(integer_list(padded), type_of(it.output()).dtype());
  if (to_batch) {
    it.set("before", integer_list(before));
    it.set("after", integer_list(after));
    it.set("value", stored_zero(it.output()));
    const Node whole = it.make("nn.pad", {it.value(0)}, padded_type);
    const View view(Shape{image[0], batched[1], blocks[0], columns, blocks[1], image.back()});
    return {view.permuted({2, 4, 0, 1, 3, 5}).read(it, whole, type_of(it.output()))};
  }
  const View view(Shape{blocks[0], blocks[1], image[0], batched[1], columns, image.back()});
  const Node whole = view.permuted({2, 3, 0, 4, 1, 5}).read(it, it.value(0), padded_type);
  View cropped(padded);
  for (size_t axis = 1; axis + 1 < rank; ++axis) cropped.slice(it, axis, before[axis], image[axis]);
  return {cropped.read(it, whole, type_of(it.output()))};
}

Nodes reverse(Translator& it) {
  View view(it.input(0).shape);
  it.require_result(view.extents);
  std::set<size_t> axes;
  for (const int64_t named : it.integers(1, "an axis")) {
    const size_t axis = it.axis_among(named, view.extents.size());
    if (!axes.insert(axis).second) it.malformed("repeats an axis");
    view.slice(it, axis, view.extents[axis] - 1, view.extents[axis], -1);
  }
  return {view.read(it)};
}

// BROADCAST_TO, and FILL, which broadcasts its second input.
Nodes broadcast(Translator& it) {
  const size_t source = it.op.name == "FILL" ? 1 : 0;
  const Shape result = it.integers(1 - source, "a size");
  it.require_result(result);
  Shape input = it.input(source).shape;
  if (input.size() > result.size()) it.malformed("drops dimensions");
  input.insert(input.begin(), result.size() - input.size(), 1);
  View view(input);
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (input[axis] == 1) view.slice(it, axis, 0, result[axis], 0);
  }
  if (view.extents != result) it.malformed("has an input that does not broadcast to its size");
  return {view.read(it, source)};
}

Nodes slice(Translator& it) {
  View view(it.input(0).shape);
  const Shape begins = integers(it, 1, "a start", view.extents.size());
  const Shape sizes = integers(it, 2, "a size", begins.size());
  for (size_t axis = 0; axis < begins.size(); ++axis) {
    view.slice(it, axis, begins[axis],
               sizes[axis] == -1 ? view.extents[axis] - begins[axis] : sizes[axis]);
  }
  it.require_result(view.extents);
  return {view.read(it)};
}

Nodes strided_slice(Translator& it) {
  using Options = StridedSliceOptions;
  if (it.option<int32_t>(Options::ellipsis_mask) != 0 ||
      it.option<int32_t>(Options::new_axis_mask) != 0) {
    throw Lack{"an ellipsis or a new axis"};
  }
  View view(it.input(0).shape);
  const Shape begins = it.integers(1, "a start");
  const Shape ends = integers(it, 2, "an end", begins.size());
  const Shape steps = integers(it, 3, "a stride", begins.size());
  if (begins.size() > view.extents.size()) it.malformed("slices more axes than there are");
  Shape result = view.extents;
  for (size_t axis = 0; axis < begins.size(); ++axis) {
    const auto is_set = [&](int mask) { return (it.option<uint32_t>(mask) >> axis & 1) != 0; };
    const int64_t extent = view.extents[axis];
    const int64_t step = steps[axis];
    if (step == 0) it.malformed("has a stride of 0");
    const int64_t start = step > 0 ? 0 : extent - 1;
    const int64_t stop = step > 0 ? extent : -1;
    const auto inside = [&](int64_t index) {
      return std::clamp(index < 0 ? index + extent : index, std::min(start, stop),
                        std::max(start, stop));
    };
    const int64_t first = is_set(Options::begin_mask) ? start : inside(begins[axis]);
    const int64_t base = it.option<uint8_t>(Options::offset) != 0 ? first : 0;
    const int64_t end = is_set(Options::end_mask) ? stop : inside(base + ends[axis]);
    const int64_t count = (end - first + step + (step > 0 ? -1 : 1)) / step;
    view.slice(it, axis, first, is_set(Options::shrink_axis_mask) ? 1 : count, step);
    result[axis] = is_set(Options::shrink_axis_mask) ? kDropped : count;
  }
  std::erase(result, kDropped);
  it.require_result(result);
  return {view.read(it)};
}

// The parts are equal, except in SPLIT_V, where one of them may be -1 and take the rest.
Shape part_sizes(const Translator& it, int64_t extent) {
  const int64_t count = std::ssize(it.op.outputs);
  if (count == 0) it.malformed("has no outputs");
  it.require_count(SplitOptions::num_splits, count);
  Shape sizes(count, it.op.name == "UNPACK" ? 1 : extent / count);
  if (it.op.name == "SPLIT_V") sizes = integers(it, 1, "a size", count);
  const auto total = [&] { return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}); };
  if (const auto open = std::find(sizes.begin(), sizes.end(), -1); open != sizes.end())
    *open += extent - total();
  if (total() != extent) it.malformed(fmt::format("has parts that do not add up to {}", extent));
  return sizes;
}

// SPLIT, SPLIT_V and UNPACK.
Nodes split(Translator& it) {
  const bool unpacks = it.op.name == "UNPACK";
  const size_t source = it.op.name == "SPLIT" ? 1 : 0;
  const Tensor& input = it.input(source);
  const int64_t named = unpacks ? it.option<int32_t>(UnpackOptions::axis)
                                : integers(it, source == 1 ? 0 : 2, "an axis", 1)[0];
  const size_t axis = it.axis_among(named, input.shape.size());
  Nodes parts;
  for (int64_t first = 0; const int64_t size : part_sizes(it, input.shape[axis])) {
    Shape part = input.shape;
    part[axis] = unpacks ? kDropped : size;
    std::erase(part, kDropped);
    it.require_result(part, parts.size());
    if (size == 0) throw Lack{it.output(parts.size()).unsupported};
    View view(input.shape);
    view.slice(it, axis, first, size);
    first += size;
    parts.push_back(view.read(it, source, parts.size()));
  }
  return parts;
}

// CONCATENATION and PACK.
Nodes join(Translator& it) {
  const bool packs = it.op.name == "PACK";
  const Tensor& output = it.output();
  const int axis_slot = packs ? int{PackOptions::axis} : int{ConcatenationOptions::axis};
  const size_t axis = it.axis_among(it.option<int32_t>(axis_slot), output.shape.size());
  if (!packs && it.option<uint8_t>(ConcatenationOptions::fused_activation_function) != 0)
    throw Lack{"a fused activation"};
  if (packs) it.require_count(PackOptions::values_count, it.op.inputs.size());
  Nodes parts;
  for (size_t position = 0; position < it.op.inputs.size(); ++position) {
    Tensor input = it.input(position);
    require_same_type(it, input, output);
    if (input.elements() == 0) continue;
    parts.push_back(it.value(position));
    if (!packs) continue;
    if (axis > input.shape.size()) it.malformed("has an input of too few dimensions");
    input.shape.insert(input.shape.begin() + static_cast<int64_t>(axis), 1);
    parts.back() = reshaped(parts.back(), type_of(input));
  }
  it.set("axis", integer(static_cast<int64_t>(axis)));
  return it.finish("nn.concatenate", parts);
}

Nodes pad(Translator& it) {
  const Tensor& output = it.output();
  require_same_type(it, it.input(0), output);
  const Shape amounts = integers(it, 1, "a padding", 2 * output.shape.size());
  std::array<Shape, 2> sides;
  for (size_t index = 0; index < amounts.size(); ++index)
    sides.at(index % 2).push_back(amounts[index]);
  it.set("before", integer_list(sides[0]));
  it.set("after", integer_list(sides[1]));
  const tenon::DType dtype = type_of(output).dtype();
  Node value = stored_zero(output);
  if (it.has_input(2)) {
    const Node given = it.value(2);
    if (!given.is<tenon::Blob>()) throw Lack{"a value that is not constant"};
    if (given.dtype() != dtype || it.input(2).elements() != 1)
      it.malformed("needs one value of its type");
    require_same_quantization(it.input(2), output);
    value = dtype.is_float() ? tenon::real(tenon::load_number(given.text().data(), dtype))
                             : integer(tenon::load_integer(given.text().data(), dtype));
  }
  it.set("value", value);
  return it.finish("nn.pad", {it.value(0)});
}

Nodes gather(Translator& it) {
  require_same_type(it, it.input(0), it.output());
  if (it.option<int32_t>(GatherOptions::batch_dims) != 0) throw Lack{"batch dimensions"};
  Node indices = it.value(1);
  if (indices.is<tenon::Blob>() && indices.dtype() == tenon::kInt64) {
    indices =
        integer_constant(tensor_type(indices.type()[0], tenon::kInt32), it.integers(1, "an index"));
  }
  if (indices.dtype() != tenon::kInt32)
    throw Lack{fmt::format("{} indices", it.input(1).type.name)};
  it.set("axis", integer(it.option<int32_t>(GatherOptions::axis)));
  return it.finish("nn.gather", {it.value(0), indices});
}

constexpr auto kMovements = std::to_array<Builtin>({
    {"BATCH_TO_SPACE_ND", {}, exchange_space_and_batch},
    {"BROADCAST_TO", {}, broadcast},
    {"CONCATENATION", kTableOf<ConcatenationOptions>, join},
    {"DEPTH_TO_SPACE", kTableOf<DepthToSpaceOptions>, exchange_space_and_depth},
    {"EXPAND_DIMS", {}, expand_dims},
    {"FILL", {}, broadcast},
    {"GATHER", kTableOf<GatherOptions>, gather},
    {"PACK", kTableOf<PackOptions>, join},
    {"PAD", {}, pad},
    {"PADV2", {}, pad},
    {"RESHAPE", kTableOf<ReshapeOptions>, reshape},
    {"REVERSE_V2", {}, reverse},
    {"SHAPE", kTableOf<ShapeOptions>, shape},
    {"SLICE", {}, slice},
    {"SPACE_TO_BATCH_ND", {}, exchange_space_and_batch},
    {"SPACE_TO_DEPTH", kTableOf<SpaceToDepthOptions>, exchange_space_and_depth},
    {"SPLIT", kTableOf<SplitOptions>, split},
    {"SPLIT_V", kTableOf<SplitVOptions>, split},
    {"SQUEEZE", kTableOf<SqueezeOptions>, squeeze},
    {"STRIDED_SLICE", kTableOf<StridedSliceOptions>, strided_slice},
    {"TRANSPOSE", {}, transpose},
    {"UNPACK", kTableOf<UnpackOptions>, split},
});

}  // namespace

std::span<const Builtin> movements() { return kMovements; }

}  // namespace tenon::tflite
