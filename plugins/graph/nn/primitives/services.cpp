#include "nn/primitives/services.hpp"

#include <algorithm>
#include <bit>
#include <tenon/draft/graph_rewriter.hpp>

#include "nn/primitives/operators.hpp"

namespace tenon::nn::primitives {
namespace {

// None for an operator that has a nest of its own.
Tensor defined(Node node) {
  if (const op::Map each{node}) return define_map(each);
  if (const op::Extents each{node}) return define_extents(each);
  if (const op::Transpose each{node}) return define_transpose(each);
  if (const op::Slice each{node}) return define_slice(each);
  if (const op::Fold each{node}) return define_fold(each);
  if (const op::Product each{node}) return define_product(each);
  if (const op::Convolve each{node}) return define_convolve(each);
  if (const op::Pool each{node}) return define_pool(each);
  if (const op::Quantize each{node}) return define_quantize(each);
  if (const op::Dequantize each{node}) return define_dequantize(each);
  if (const op::Softmax each{node}) return define_softmax(each);
  if (const op::LayerNorm each{node}) return define_layer_norm(each);
  if (const op::Gelu each{node}) return define_gelu(each);
  if (const op::Attention each{node}) return define_attention(each);
  return {};
}

Node inferred(Node node) {
  if (const op::Tabulate each{node}) return type_of_tabulate(each);
  if (const op::Recur each{node}) return type_of_recur(each);
  if (const op::Concatenate each{node}) return type_of_concatenate(each);
  if (const op::Scatter each{node}) return type_of_scatter(each);
  if (const op::Sort each{node}) return type_of_sort(each);
  const Tensor definition = defined(node);
  return definition ? definition.type() : node.type();
}

// Each tensor gets a variable of its own, since one nest serves f(x, x) and f(x, y).
void write_definition(Node node, const Nodes& buffers, builder::Nest& nest, int64_t lanes) {
  Substitution buffer_of;
  const op::Tabulate table(defined(map_operands(node, [&](Node operand) {
    if (!operand.type().is<TensorType>()) return operand;
    const Node tensor = var("tensor", operand.type());
    const Node storage = buffers.at(buffer_of.size());
    buffer_of[tensor] = storage;
    return tensor;
  })));
  Nodes used;
  for (const Node input : table.inputs()) used.push_back(buffer_of.at(input));
  used.push_back(buffers.back());
  write_tabulate(table, used, nest, lanes);
}

Node loops_of(Node node, const Nodes& buffers, int64_t lanes) {
  builder::Nest nest;
  if (const op::Tabulate table{node}) {
    write_tabulate(table, buffers, nest, lanes);
  } else if (const op::Recur recur{node}) {
    write_recur(recur, buffers, nest, lanes);
  } else if (const op::Concatenate joined{node}) {
    write_concatenate(joined, buffers, nest);
  } else if (const op::Scatter scatter{node}) {
    write_scatter(scatter, buffers, nest);
  } else if (const op::Sort sort{node}) {
    write_sort(sort, buffers, nest);
  } else {
    write_definition(node, buffers, nest, lanes);
  }
  return nest.finish();
}

template <typename Work>
Node naming_kind(Node node, Work work) {
  try {
    for (const Node tensor : tensors_in(node)) {
      require(tensor.type().is<TensorType>() && tensor.dtype().lanes == 1,
              "its operands must be plain tensors of known types");
    }
    return work();
  } catch (const Error& error) {
    throw Error(error.where(), fmt::format("{}: {}", node.kind_name(), error.what()));
  }
}

Node unmarked(Node body) {
  return rewrite(body, [](Node node) {
    return For(node).mode().text() == "parallel" ? node.with_attr("mode", str("serial")) : node;
  });
}

// Zeros, and then a perfect nest that adds to them, with the result's last axis innermost. That is
// quick as it is, and `tile-products` makes it quicker.
Node product_by_rows(op::Product product, const Nodes& buffers) {
  const Node result = buffers[2];
  Nodes extents = shape_of(result).operands();
  builder::Nest nest;
  for_each_point(nest, extents, false,
                 [&](const Nodes& at) { nest.add(store(result, at, integer(0, result.dtype()))); });
  const Axes a_axes = product.a_axes().integers();
  const auto summed = std::ranges::find(a_axes, -1) - a_axes.begin();
  extents.insert(extents.end() - 1, shape_of(buffers[0])[summed]);
  for_each_point(nest, extents, false, [&](Nodes at) {
    const Node level = at[at.size() - 2];
    at.erase(at.end() - 2);
    const auto factor = [&](Node from, Node axes) {
      Nodes indices;
      for (const int64_t axis : axes.integers()) {
        const bool is_broadcast = shape_of(from)[indices.size()].constant() == 1;
        indices.push_back(is_broadcast ? integer(0) : axis < 0 ? level : at[axis]);
      }
      return cast(result.dtype(), load(from, indices));
    };
    const Node term = factor(buffers[0], product.a_axes()) * factor(buffers[1], product.b_axes());
    nest.add(store(result, at, load(result, at) + term));
  });
  return nest.finish();
}

// With one matrix for all rows, their axes count as one, so that the matrix is packed once.
Node product_of_joined_rows(op::Product product, const Nodes& buffers) {
  const int64_t last = Tensor(product).rank() - 1;
  Axes roles = all_axes(last);
  roles.push_back(-1);
  Axes columns = product.b_axes().integers();
  if (last < 2 || product.a_axes().integers() != roles ||
      !std::ranges::is_permutation(columns, Axes{-1, last}))
    return product_by_rows(product, buffers);
  std::ranges::replace(columns, last, 1);
  const auto as_matrix = [](Buffer tensor) {
    Shape leading = to_shape(tensor.shape());
    const Extent width = leading.back();
    leading.pop_back();
    return buffer_over(tensor.data(), tensor.text(), to_list({count_of(leading), width}),
                       tensor.dtype());
  };
  const Nodes matrices{as_matrix(Buffer(buffers[0])), buffers[1], as_matrix(Buffer(buffers[2]))};
  const op::Product joined_rows(product.with_attr(op::Product::Key::a_axes, integer_list({0, -1}))
                                    .with_attr(op::Product::Key::b_axes, integer_list(columns)));
  return seq(
      {decl_buffer(matrices[0]), decl_buffer(matrices[2]), product_by_rows(joined_rows, matrices)});
}

bool is_dense_layer(op::Convolve layer) {
  return layer && Tensor(layer.filter()).rank() == 2 && layer.groups().integer() == 1 &&
         layer.input().dtype() == kFloat32;
}

// The same form as `product_by_rows`, starting from the bias.
Node dense_by_rows(op::Convolve layer, const Nodes& buffers) {
  const Node result = buffers.back();
  Nodes extents = shape_of(result).operands();
  builder::Nest nest;
  for_each_point(nest, extents, false, [&](const Nodes& at) {
    nest.add(store(result, at, layer.bias() ? load(buffers[2], {at.back()}) : real(0, kFloat32)));
  });
  extents.insert(extents.end() - 1, shape_of(buffers[1])[1]);
  for_each_point(nest, extents, false, [&](Nodes at) {
    const Nodes in_input(at.begin(), at.end() - 1);
    at.erase(at.end() - 2);
    const Node term = load(buffers[0], in_input) * load(buffers[1], {at.back(), in_input.back()});
    nest.add(store(result, at, load(result, at) + term));
  });
  return nest.finish();
}

bool multiplies_matrices(op::Product product) {
  const auto sums_one_axis = [](Node axes) {
    const Axes numbers = axes.integers();
    return std::ranges::count(numbers, -1) == 1 && std::ranges::min(numbers) == -1;
  };
  const DType dtype = product.dtype();
  const bool is_of_floats = (dtype == kFloat32 || dtype == kFloat64) &&
                            product.a().dtype() == dtype && product.b().dtype() == dtype;
  return (is_of_floats || dtype == kInt32) && shape_of(product).size() != 0 &&
         sums_one_axis(product.a_axes()) && sums_one_axis(product.b_axes());
}

}  // namespace

Node infer(Node node) {
  return naming_kind(node, [&] { return inferred(node); });
}

Definition define(Node node) {
  return {naming_kind(node, [&] { return defined(node); })};
}

Node lower(Node node, const Nodes& buffers) {
  return naming_kind(node, [&] { return loops_of(node, buffers, 1); });
}

Node with_nests(Node module, bool is_splittable) {
  const int64_t vector_lanes = target_of(module, entry_of(module)).vector_bytes().integer() / 4;
  if (vector_lanes == 0) return with_plain_nests(module);
  const int64_t lanes = std::has_single_bit<uint64_t>(vector_lanes) ? vector_lanes : 1;
  const auto tuned = [&](Node value, const Nodes& buffers) -> Node {
    builder::Nest nest;
    if (const op::Product product{value}; multiplies_matrices(product))
      return is_splittable ? product_by_rows(product, buffers)
                           : product_of_joined_rows(product, buffers);
    if (is_splittable && is_dense_layer(op::Convolve(value)))
      return dense_by_rows(op::Convolve(value), buffers);
    if (suits_blocks(op::Attention(value))) {
      write_attention(op::Attention(value), buffers, nest, lanes);
      return nest.finish();
    }
    // A CPU's passes choose threads by the amount of work, and a mark would force them.
    const bool is_own = value.kind_name().starts_with("nn.") && has_service(value, TENON_LOWERING);
    return is_own ? unmarked(loops_of(value, buffers, lanes)) : Node();
  };
  return with_plain_nests(module, tuned);
}

}  // namespace tenon::nn::primitives
