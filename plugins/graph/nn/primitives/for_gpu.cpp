// The nests that a GPU's passes tile best. They are plain loops all the same, which a mesh can
// split and any back end can run.
#include <tenon/draft/graph_rewriter.hpp>

#include "nn/nests/in_range.hpp"
#include "nn/primitives/operators.hpp"
#include "nn/primitives/services.hpp"

namespace tenon::nn::primitives {
namespace {

// What one kernel keeps in registers.
constexpr int64_t kWidestHead = 128;

// A single query has too little work for a warp. Its products spread better by themselves.
bool suits_queries(op::Attention node) {
  const auto is_narrow = [](Tensor each) {
    return each.extent(-1).constant() > 1 && each.extent(-1).constant() <= kWidestHead;
  };
  if (!has_plain_matrices(node) || working_dtype(node.dtype()) != kFloat32) return false;
  const Tensor query = unswapped(node, 0, node.query());
  const Tensor key = unswapped(node, 1, node.key());
  const Tensor values = node.values();
  return key.dtype() == query.dtype() && values.dtype() == query.dtype() && is_narrow(query) &&
         is_narrow(values) && query.extent(-2) != 1 && key.extent(-2) != 1;
}

class QueryWriter {
 public:
  QueryWriter(op::Attention node, const Nodes& buffers, builder::Nest& nest)
      : node_(node), buffers_(buffers), nest_(nest) {}

  void write() {
    Nodes extents = in_order(kResult, shape_of(buffers_.back()).operands());
    const Node columns = extents.back();
    extents.pop_back();
    for_each_point(nest_, extents, true, [&](const Nodes& at) {
      head_ = {at.begin(), at.end() - 1};
      write_query(at.back(), columns);
    });
  }

 private:
  enum Operand : uint8_t { kQuery, kKey, kValues, kResult, kBias };

  [[nodiscard]] Node buffer_for(Operand operand) const {
    return operand == kResult ? buffers_.back() : buffers_[std::min<size_t>(operand, 3)];
  }

  // From the order of its axes in memory to that of the formula, or back.
  [[nodiscard]] Nodes in_order(Operand operand, Nodes items) const {
    if (operand != kBias && is_swapped(node_, operand))
      std::swap(items[items.size() - 3], items[items.size() - 2]);
    return items;
  }

  // In this head's matrix. Axes that the tensor lacks, or has one of, broadcast.
  [[nodiscard]] Nodes place(Operand operand, Node row, Node column) const {
    const Node shape = shape_of(buffer_for(operand));
    Nodes at = joined(head_, {row, column});
    at.erase(at.begin(), at.end() - std::ssize(shape));
    at = in_order(operand, at);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (shape[axis].constant() == 1) at[axis] = integer(0);
    }
    return at;
  }

  [[nodiscard]] Node element(Operand operand, Node row, Node column) const {
    return cast(kFloat32, load(buffer_for(operand), place(operand, row, column)));
  }

  Node sum_of(Node count, const std::function<Node(Node)>& term) {
    return write_total(nest_, {"sum", kFloat32, integer(0, count.dtype()), count, term}, 1);
  }

  Buffer row_of(std::string_view name, Node count, DType dtype) {
    const Buffer row = buffer(name, list({count}), dtype);
    nest_.add(allocate_buffer(row));
    return row;
  }

  void write_query(Node query, Node columns) {
    const Nodes key_shape = in_order(kKey, shape_of(buffers_[kKey]).operands());
    const Node keys = key_shape[key_shape.size() - 2];
    const Buffer scores = row_of("scores", keys, kFloat32);
    const Buffer weights = row_of("weights", keys, node_.dtype());
    nest_.loop("key", keys, [&](Node key) {
      const Node product = sum_of(key_shape.back(), [&](Node level) {
        return element(kQuery, query, level) * element(kKey, key, level);
      });
      const Node scaled = product * real(node_.scale().real());
      nest_.add(store(scores, {key}, node_.bias() ? scaled + element(kBias, query, key) : scaled));
    });
    const auto score = [&](Node key) { return load(scores, {key}); };
    const Node largest =
        write_total(nest_, {"max", kFloat32, integer(0, keys.dtype()), keys, score}, 1);
    const builder::Local total = nest_.local("total", real(0));
    nest_.loop("key", keys, [&](Node key) {
      const Node power = nest_.bind("power", make(Exp::kKind, {score(key) - largest}));
      nest_.add(total.set(total.get() + power));
      nest_.add(store(weights, {key}, cast(weights.dtype(), power)));
    });
    nest_.loop("column", columns, [&](Node column) {
      const Node sum = sum_of(keys, [&](Node key) {
        return cast(kFloat32, load(weights, {key})) * element(kValues, key, column);
      });
      const Scalar ratio(binary<Div>(sum, total.get()));
      const Node mean =
          choose(Scalar(keys) > 0, unless_zero_row(node_, Scalar(largest), ratio), 0).node();
      nest_.add(store(buffers_.back(), place(kResult, query, column), cast(node_.dtype(), mean)));
    });
  }

  op::Attention node_;
  const Nodes& buffers_;
  builder::Nest& nest_;
  Nodes head_;  // its place along the leading axes
};

// One sum over a whole window, with zeros in the padding. Each group has a loop over its channels.
class WindowWriter {
 public:
  WindowWriter(op::Convolve node, const Nodes& buffers, builder::Nest& nest)
      : node_(node), buffers_(buffers), nest_(nest), filter_(shape_of(buffers[1])) {}

  void write() {
    const int64_t groups = node_.groups().integer();
    const Node width = floor_div(Extent(filter_[0]), groups).node();
    Nodes extents = shape_of(buffers_.back()).operands();
    extents.back() = integer(groups, width.dtype());
    extents.push_back(width);
    for_each_point(nest_, extents, true, [&](Nodes at) {
      const Node group = at[at.size() - 2];
      const Node channel = (Scalar(group) * Scalar(width) + Scalar(at.back())).node();
      at.resize(at.size() - 2);
      write_result(at, group, channel);
    });
  }

 private:
  void write_result(const Nodes& pixel, Node group, Node channel) {
    const DType wide = working_dtype(node_.dtype());
    const builder::Local sum = nest_.local("sum", integer(0, wide));
    for_each_point(nest_, filter_.operands(1), false, [&](const Nodes& term) {
      const Node weight = load(buffers_[1], joined(Nodes{channel}, term));
      nest_.add(sum.set(sum.get() + cast(wide, input_at(pixel, group, term)) * cast(wide, weight)));
    });
    const Node total =
        node_.bias() ? sum.get() + cast(wide, load(buffers_[2], {channel})) : sum.get();
    nest_.add(store(buffers_.back(), joined(pixel, {channel}), cast(node_.dtype(), total)));
  }

  // The term has a tap for each axis of the window, and then a level.
  [[nodiscard]] Node input_at(Nodes pixel, Node group, const Nodes& term) const {
    const Node input = buffers_[0];
    const size_t first = pixel.size() + 1 - term.size();
    Node is_inside;
    for (size_t axis = 0; axis + 1 < term.size(); ++axis) {
      const int64_t stride = node_.strides()[axis].integer();
      const int64_t dilation = node_.dilations()[axis].integer();
      const Extent before(node_.before()[axis]);
      const Node size = shape_of(input)[first + axis];
      const Extent last = (Extent(shape_of(buffers_.back())[first + axis]) - 1) * stride +
                          (Extent(filter_[1 + axis]) - 1) * dilation - before;
      Node& place = pixel[first + axis];
      place = (Scalar(place) * stride + Scalar(term[axis]) * dilation - before).node();
      if (before.highest() > 0 || (last - Extent(size)).highest() >= 0)
        is_inside = and_in_range(is_inside, place, size);
    }
    const Scalar depth(filter_[filter_.size() - 1]);
    pixel.push_back((Scalar(group) * depth + Scalar(term.back())).node());
    const Node value = load(input, pixel);
    return is_inside ? make(IfThenElse::kKind, {is_inside, value, integer(0, value.dtype())})
                     : value;
  }

  op::Convolve node_;
  const Nodes& buffers_;
  builder::Nest& nest_;
  Node filter_;  // its shape
};

bool swaps_heads(op::Transpose moved) {
  const int64_t rank = std::ssize(moved.axes());
  return moved && rank >= 3 && moved.axes().integers() == with_heads_swapped(rank);
}

Node with_swapped(op::Attention node, int64_t operand) {
  Axes swapped = node.swapped().integers();
  swapped.push_back(operand);
  return node.with_attr(op::Attention::Key::swapped, integer_list(swapped));
}

// A rule: attention reads and writes its heads where they lie.
Node without_head_transposes(Node value, const Rewriter& graph) {
  if (swaps_heads(op::Transpose(value))) {
    const op::Attention source(graph.producer(value[0]));
    const bool may_swap =
        suits_queries(source) && graph.has_one_use(value[0]) && !is_swapped(source, 3);
    return may_swap ? with_inferred_type(with_swapped(source, 3)) : Node();
  }
  const op::Attention node(value);
  for (int64_t operand = 0; suits_queries(node) && operand < 3; ++operand) {
    const op::Transpose moved(graph.producer(value[operand]));
    if (swaps_heads(moved) && !is_swapped(node, operand))
      return with_swapped(node, operand).with_operand(operand, moved.input());
  }
  return {};
}

Node gpu_nest(Node value, const Nodes& buffers) {
  builder::Nest nest;
  if (const op::Attention attention{value}; suits_queries(attention)) {
    QueryWriter(attention, buffers, nest).write();
  } else if (const op::Convolve layer{value}; layer && layer.transposed().integer() == 0) {
    WindowWriter(layer, buffers, nest).write();
  } else {
    return {};
  }
  return nest.finish();
}

}  // namespace

Node with_gpu_nests(Node module) {
  const Node direct = map_graphs(module, [](Graph graph) {
    Rewriter rewriter;
    return rewriter.rewrite(graph,
                            [&](Node value) { return without_head_transposes(value, rewriter); });
  });
  return with_plain_nests(direct, gpu_nest);
}

}  // namespace tenon::nn::primitives
