// Attention for CPUs, a block of one head's queries at a time, so that its scores stay in the cache
// and the whole square never exists. `tile-products` tiles the two products.
#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

// Each block packs the keys and values again, which fewer rows would not pay for.
constexpr int64_t kBlockRows = 192;

// Below this many multiplications, threads cost more than they save.
constexpr double kWorkForThreads = 1 << 20;

class AttentionWriter {
 public:
  AttentionWriter(op::Attention node, const Nodes& buffers, builder::Nest& nest, int64_t lanes)
      : node_(node),
        nest_(nest),
        lanes_(lanes),
        scale_(real(node.scale().real(), kFloat32)),
        query_(buffers[0]),
        key_(buffers[1]),
        values_(buffers[2]),
        bias_(node.bias() ? buffers[3] : Node()),
        result_(buffers.back()) {}

  void write() {
    Nodes batch = shape_of(result_).operands();
    batch.resize(batch.size() - 2);
    const Extent work = count_of(to_shape(shape_of(result_))) * Extent(extent_of(key_, -2));
    // Only one loop may have threads, and each of its iterations gets scores of its own.
    const Node heads = batch.empty() ? integer(1) : batch.back();
    const bool is_shared = heads.is<Int>() && work.highest() >= kWorkForThreads;
    if (!batch.empty()) batch.pop_back();
    for_each_point(nest_, batch, false, [&](const Nodes& outer) {
      nest_.loop("head", integer(0, heads.dtype()), heads, is_shared ? "parallel" : "serial",
                 [&](Node head) {
                   head_ = shape_of(result_).size() > 2 ? joined(outer, {head}) : Nodes();
                   write_head();
                 });
    });
  }

 private:
  void write_head() {
    const Node rows = extent_of(result_, -2);
    const int64_t block_rows = std::min(rows.constant().value_or(kBlockRows), kBlockRows);
    const bool is_even = rows.is<Int>() && rows.integer() % block_rows == 0;
    nest_.loop("block", builder::ceil_div(rows, block_rows), [&](Node block) {
      first_ = block * block_rows;
      count_ = is_even ? integer(block_rows, rows.dtype()) : binary<Min>(rows - first_, block_rows);
      scores_ = buffer("scores", list({integer(block_rows), extent_of(key_, -2)}), kFloat32);
      nest_.add(allocate_buffer(scores_));
      write_block();
    });
  }

  static Node extent_of(Node tensor, int64_t from_end) {
    return shape_of(tensor)[shape_of(tensor).size() + from_end];
  }

  // In this head's matrix. Axes that the tensor lacks, or has one of, broadcast.
  [[nodiscard]] Nodes place(Node tensor, Node row, Node column) const {
    Nodes at = joined(head_, {row, column});
    at.erase(at.begin(), at.end() - std::ssize(shape_of(tensor)));
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (shape_of(tensor)[axis].constant() == 1) at[axis] = integer(0);
    }
    return at;
  }

  [[nodiscard]] Node element(Node tensor, Node row, Node column) const {
    return load(tensor, place(tensor, row, column));
  }

  using Element = std::function<Node(Node, Node)>;

  void multiply(const Element& c, const Element& a, const Element& b, Node columns, Node depth) {
    const auto set = [&](Node target, Node value) {
      nest_.add(store(Load(target).buffer(), Load(target).indices(), value));
    };
    for_each_point(nest_, {count_, columns}, false,
                   [&](const Nodes& at) { set(c(at[0], at[1]), real(0, kFloat32)); });
    for_each_point(nest_, {count_, depth, columns}, false, [&](const Nodes& at) {
      set(c(at[0], at[2]), c(at[0], at[2]) + a(at[0], at[1]) * b(at[1], at[2]));
    });
  }

  void write_block() {
    const Node keys = extent_of(key_, -2);
    const Element score = [&](Node i, Node j) { return load(scores_, {i, j}); };
    multiply(
        score, [&](Node i, Node k) { return element(query_, first_ + i, k); },
        [&](Node k, Node j) { return element(key_, j, k); }, keys, extent_of(key_, -1));
    // Each step goes over all rows, so that none waits for the total just before it.
    update([&](Node i, Node j) {
      return bias_ ? score(i, j) * scale_ + element(bias_, first_ + i, j) : score(i, j) * scale_;
    });
    const Buffer largest = totals("max");
    update([&](Node i, Node j) { return make(Exp::kKind, {score(i, j) - load(largest, {i})}); });
    const Buffer sums = totals("sum");
    update([&](Node i, Node j) {
      const Scalar weight(binary<Div>(score(i, j), load(sums, {i})));
      return unless_zero_row(node_, Scalar(load(largest, {i})), weight).node();
    });
    multiply([&](Node i, Node j) { return element(result_, first_ + i, j); }, score,
             [&](Node k, Node j) { return element(values_, k, j); }, extent_of(values_, -1), keys);
  }

  void update(const Element& value) {
    for_each_point(nest_, {count_, shape_of(scores_)[1]}, false,
                   [&](const Nodes& at) { nest_.add(store(scores_, at, value(at[0], at[1]))); });
  }

  // One for each row.
  Buffer totals(std::string_view function) {
    const Buffer result = nest_.local_array("totals", shape_of(scores_)[0].integer(), kFloat32);
    nest_.loop("i", count_, [&](Node i) {
      const Node keys = shape_of(scores_)[1];
      const auto term = [&](Node j) { return load(scores_, {i, j}); };
      const Node total =
          write_total(nest_, {function, kFloat32, integer(0, keys.dtype()), keys, term}, lanes_);
      nest_.add(store(result, {i}, total));
    });
    return result;
  }

  op::Attention node_;
  builder::Nest& nest_;
  int64_t lanes_;
  Node scale_;
  Node query_;
  Node key_;
  Node values_;
  Node bias_;  // or none
  Node result_;

  Nodes head_;  // its place along the leading axes
  Node first_;  // of the block's rows
  Node count_;
  Buffer scores_;
};

}  // namespace

bool suits_blocks(op::Attention node) {
  const auto is_float32 = [](Node each) { return !each || each.dtype() == kFloat32; };
  return has_plain_matrices(node) && !node.swapped() &&
         std::ranges::all_of(node.operands(), is_float32);
}

void write_attention(op::Attention node, const Nodes& buffers, builder::Nest& nest, int64_t lanes) {
  AttentionWriter(node, buffers, nest, lanes).write();
}

}  // namespace tenon::nn::primitives
