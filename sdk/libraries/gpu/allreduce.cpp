// Cross-thread reductions. Neighbouring lanes combine by shuffles; what lies further apart goes
// through shared memory. Operands are combined in the order of their threads, so all get one
// result.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::gpu {
namespace {

class Reduction {
 public:
  Reduction(const Kernel& kernel, const Substitution& definitions, Node reducer, Node node)
      : kernel_(kernel), reducer_(reducer), node_(node), count_(reducer[1].size()) {
    if (!reducer || node[0].constant() != std::ssize(reducer[1]) || reducer[2].size() != count_ ||
        node.size() < 2 * count_ + 2) {
      throw Error(
          "this needs a count, that many values, a condition, that many destinations and the "
          "threads, inside a \"reduce_scope\" whose T.comm_reducer has as many results");
    }
    for (size_t axis = 0; axis < 3; ++axis) {
      const Node extent = kernel.extent(kFirstThreadAxis + axis);
      if (extent.constant().value_or(0) < 1)
        throw Error("a reduction needs a block of constant size");
      extents_[axis] = extent.integer();
    }
    for (Node thread : node.operands(2 * count_ + 2)) {
      while (definitions.contains(thread) || thread.is<Cast>())
        thread = thread.is<Cast>() ? thread[0] : definitions.at(thread);
      size_t axis = 0;
      while (axis < 3 && kernel.axes[kFirstThreadAxis + axis].var() != thread) ++axis;
      if (axis == 3 && !thread.is<Int>()) throw Error("a reduction runs over threadIdx variables");
      if (axis < 3) is_reduced_[axis] = true;
    }
  }

  Node lower(bool fenced, bool has_shuffles) {
    Nodes first;
    for (size_t index = 0; index < count_; ++index) {
      const Node value = node_[1 + index];
      const Node identity = reducer_[1][index];
      if (value.dtype() != identity.dtype()) {
        throw Error(fmt::format("the reducer takes {}, not {}", identity.dtype().name(),
                                value.dtype().name()));
      }
      partials_.push_back(buffer("partial", integer_list({1}), value.dtype(), "local"));
      statements_.push_back(allocate_buffer(partials_.back()));
      first.push_back(make(IfThenElse::kKind, {cast(kBool, node_[1 + count_]), value, identity}));
    }
    statements_.push_back(assign(first));
    const int64_t group = has_shuffles ? lanes_together() : 1;
    for (int64_t distance = 1; distance < group; distance *= 2) butterfly(distance, group);
    if (group < members()) through_shared(group);
    if (group < members() && fenced)
      statements_.push_back(make(StorageSync::kKind, {str("shared.dyn")}));
    for (size_t index = 0; index < count_; ++index)
      deliver(node_[2 + count_ + index], partial_values()[index]);
    return seq(statements_);
  }

 private:
  [[nodiscard]] int64_t members() const {
    int64_t product = 1;
    for (size_t axis = 0; axis < 3; ++axis) product *= is_reduced_[axis] ? extents_[axis] : 1;
    return product;
  }

  // The largest aligned run of lanes that always belongs to one reduction.
  [[nodiscard]] int64_t lanes_together() const {
    int64_t run = 1;
    for (size_t axis = 0; axis < 3 && (is_reduced_[axis] || extents_[axis] == 1); ++axis)
      run *= extents_[axis];
    return std::min<int64_t>(run & -run, kWarpSize);
  }

  // The thread's number along the axes that are reduced, along the others, or along all.
  [[nodiscard]] Node position(bool along_reduced, bool along_others) const {
    Node number = integer(0);
    for (size_t axis = 3; axis-- > 0;) {
      if (extents_[axis] == 1 || !(is_reduced_[axis] ? along_reduced : along_others)) continue;
      number = number * extents_[axis] + cast(kInt32, kernel_.axes[kFirstThreadAxis + axis].var());
    }
    return number;
  }

  [[nodiscard]] Nodes partial_values() const {
    Nodes values;
    for (const Buffer partial : partials_) values.push_back(load(partial, {integer(0)}));
    return values;
  }

  [[nodiscard]] Node assign(const Nodes& values) const {
    Nodes lets;
    Nodes stores;
    for (size_t index = 0; index < count_; ++index) {
      if (count_ > 1) lets.push_back(let(var("next", values[index].type()), values[index]));
      stores.push_back(
          store(partials_[index], {integer(0)}, count_ > 1 ? lets.back()[0] : values[index]));
    }
    return seq({seq(lets), seq(stores)});
  }

  [[nodiscard]] Node combine(const Nodes& left, const Nodes& right) const {
    Substitution values;
    for (size_t index = 0; index < count_; ++index) {
      values[reducer_[0][index]] = left[index];
      values[reducer_[0][count_ + index]] = right[index];
    }
    Nodes results;
    for (const Node result : reducer_[2]) results.push_back(substitute(result[0], values));
    return assign(results);
  }

  void butterfly(int64_t distance, int64_t group) {
    const Node thread = position(true, true);
    Node mask = integer((int64_t{1} << group) - 1, kUInt32);
    if (group < kWarpSize)
      mask = binary<ShiftLeft>(mask, cast(kUInt32, binary<BitAnd>(thread, kWarpSize - group)));
    const Node is_lower = binary<Eq>(binary<BitAnd>(thread, distance), 0);
    Nodes left;
    Nodes right;
    for (const Node own : partial_values()) {
      const Node other = var("other", own.type());
      statements_.push_back(
          let(other, make(find_kind(kShuffleXor),
                          {mask, own, integer(distance), integer(kWarpSize), integer(kWarpSize)})));
      left.push_back(make(Select::kKind, {is_lower, own, other}));
      right.push_back(make(Select::kKind, {is_lower, other, own}));
    }
    statements_.push_back(combine(left, right));
  }

  void through_shared(int64_t group) {
    const int64_t parts = members() / group;
    const int64_t slots = extents_[0] * extents_[1] * extents_[2] / group;
    // The threads along x take neighbouring slots, which lie in different banks.
    const int64_t part_stride = is_reduced_[0] ? 1 : slots / parts;
    const Node row = position(false, true) * (is_reduced_[0] ? parts : 1);
    const Node member = position(true, false);
    const Node part = var("part");
    Nodes stores;
    Nodes firsts;
    Nodes others;
    for (const Node own : partial_values()) {
      const Buffer scratch = buffer("partials", integer_list({slots}), own.dtype(), "shared.dyn");
      statements_.push_back(allocate_buffer(scratch));
      stores.push_back(store(scratch, {row + binary<FloorDiv>(member, group) * part_stride}, own));
      firsts.push_back(load(scratch, {row}));
      others.push_back(load(scratch, {row + part * part_stride}));
    }
    statements_.insert(
        statements_.end(),
        {if_then(binary<Eq>(binary<FloorMod>(member, group), 0), seq(stores)),
         make(StorageSync::kKind, {str("shared.dyn")}), assign(firsts),
         for_loop(part, integer(1), integer(parts), combine(partial_values(), others))});
  }

  void deliver(Node destination, Node value) {
    if (destination.is<Load>())
      return statements_.push_back(store(destination[0], destination.operands(1), value));
    if (!destination.is<Var>() || !destination.dtype().is_handle())
      throw Error("a destination is R[0] or R.data");
    const Buffer view =
        buffer_over(destination, destination.text(), integer_list({1}), value.dtype());
    statements_.insert(statements_.end(), {decl_buffer(view), store(view, {integer(0)}, value)});
  }

  const Kernel& kernel_;
  Node reducer_;
  Node node_;
  size_t count_;
  std::array<int64_t, 3> extents_{};
  std::array<bool, 3> is_reduced_{};
  std::vector<Buffer> partials_;
  Nodes statements_;
};

Node lower_within(Node node, Node reducer, const Kernel& kernel, Substitution& definitions,
                  bool fenced, bool has_shuffles) {
  if (node.category() == "expr" || node.is<Buffer>()) return node;
  const At at(node.location());
  if (node.is<Let, Axis>()) definitions[node[0]] = node[node.size() - 1];
  if (const Attr label{node};
      label.key().text() == "reduce_scope" && label.subject().kind_name() == kReducer) {
    return lower_within(label.body(), label.subject(), kernel, definitions, fenced, has_shuffles);
  }
  if (node.kind_name() == kAllreduce)
    return Reduction(kernel, definitions, reducer, node).lower(fenced, has_shuffles);
  return map_operands(node, [&](Node part) {
    return lower_within(part, reducer, kernel, definitions, fenced, has_shuffles);
  });
}

}  // namespace

Node lower_allreduce(const Kernel& kernel, bool fenced, bool has_shuffles) {
  Substitution definitions;
  return lower_within(kernel.root, {}, kernel, definitions, fenced, has_shuffles);
}

}  // namespace tenon::gpu
