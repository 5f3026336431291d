// Gives each operator a func of plain loops. A product reads through a permute_dims before it.
#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <tenon/draft/function_names.hpp>

#include "relax/operators.hpp"

namespace tenon::relax {
namespace {

// The indices into a shape that is broadcast to these counters' own.
Nodes broadcast_indices(Node shape, const Nodes& counters) {
  Nodes indices(counters.end() - static_cast<std::ptrdiff_t>(shape.size()), counters.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].constant() == 1) indices[axis] = integer(0);
  }
  return indices;
}

Nodes unpermuted(const Nodes& indices, Node permutation) {
  if (!permutation) return indices;
  Nodes original(indices.size());
  for (size_t axis = 0; const int64_t source : axes_of(permutation))
    original[source] = indices[axis++];
  return original;
}

// 16-bit floats are computed in 32 bits, and rounded once.
DType working_type(DType dtype) { return dtype.is_float() && dtype.bits < 32 ? kFloat32 : dtype; }

Node elementwise(std::string_view name, Node a, Node b) {
  if (name == "add") return binary<Add>(a, b);
  if (name == "subtract") return binary<Sub>(a, b);
  if (name == "multiply") return binary<Mul>(a, b);
  if (name == "relu") return binary<Max>(a, 0);
  if (name == "astype") return a;
  const Node x = cast(working_type(a.dtype()), a);
  if (name == "silu") return x * make(Sigmoid::kKind, {x});
  const Node half = real(0.5, x.dtype());
  return x * (half + half * make(Erf::kKind, {x * real(std::numbers::sqrt2 / 2, x.dtype())}));
}

class Loops {
 public:
  // For each operand, the permute_dims to read through, or none.
  Loops(Node call, Nodes permutations) : call_(call), permutations_(std::move(permutations)) {
    for (size_t index = 0; index < call.size(); ++index) {
      arguments.push_back(permutations_[index] ? permutations_[index][0] : call[index]);
      add_param(index == 0 ? "a" : "b", arguments.back().type());
    }
    add_param("result", call.type());
  }

  Node function(std::string_view name) {
    const Buffer result(params_.back());
    Nodes counters;
    for (const Node extent : result.shape())
      counters.push_back(var(fmt::format("i{}", counters.size()), extent.dtype()));
    Node body = point(result, counters);
    // No analysis sees through products of symbols, so the loops then say what they are.
    const std::string_view mode = symbols_.size() > 1 ? "parallel" : "serial";
    for (size_t axis = counters.size(); axis-- > 0;)
      body = for_loop(counters[axis], integer(0, counters[axis].dtype()), result.shape()[axis],
                      body, mode);
    return make(Func::kKind, {list(params_), body}, {{"hidden", boolean(true)}}, {}, name);
  }

  Nodes arguments;

 private:
  Node own_extent(Node extent) {
    if (extent.is<Int>()) return integer(extent.integer());
    for (const auto& [outer, own] : symbols_) {
      if (equal(outer, extent)) return own;
    }
    return symbols_
        .emplace_back(extent, var(extent.is<Var>() ? extent.text() : "n", extent.dtype()))
        .second;
  }

  void add_param(std::string_view name, Node type) {
    const Node shape = map_operands(type[0], [&](Node extent) { return own_extent(extent); });
    params_.push_back(buffer(name, shape, type.dtype()));
  }

  Node point(Buffer result, const Nodes& counters) {
    const std::string_view name = operator_of(call_);
    if (name == "matmul") return product(result, counters);
    if (name == "permute_dims")
      return store(result, counters, load(params_[0], unpermuted(counters, call_)));
    Nodes values(2);
    for (size_t index = 0; index < call_.size(); ++index)
      values[index] = load(params_[index], broadcast_indices(shape_of(params_[index]), counters));
    return store(result, counters, cast(result.dtype(), elementwise(name, values[0], values[1])));
  }

  Node product(Buffer result, const Nodes& counters) {
    const DType dtype = result.dtype().is_integer() && result.dtype().bits < 32
                            ? kInt32
                            : working_type(result.dtype());
    const Node depth = own_extent(shape_of(call_[0]).operands().back());
    const Node k = var("k", depth.dtype());
    const auto factor = [&](size_t which) {
      Nodes indices = broadcast_indices(shape_of(call_[which]), counters);
      indices[indices.size() - 1 - which] = k;
      return cast(dtype, load(params_[which], unpermuted(indices, permutations_[which])));
    };
    const Buffer sum = buffer("sum", integer_list({1}), dtype, "local");
    const Nodes only{integer(0)};
    return seq({allocate_buffer(sum), store(sum, only, integer(0, dtype)),
                for_loop(k, integer(0, k.dtype()), depth,
                         store(sum, only, load(sum, only) + factor(0) * factor(1))),
                store(result, counters, cast(result.dtype(), load(sum, only)))});
  }

  Node call_;
  Nodes permutations_;
  Nodes params_;
  std::vector<std::pair<Node, Node>> symbols_;  // the graph's extents, and the func's
};

class Lowering {
 public:
  explicit Lowering(Node module) : module_(module), names_(module) {}

  Node run() {
    for (const Node function : module_) {
      // Products come first, so that a permutation that only they read is no longer needed.
      const Node lowered =
          function.is<Graph>() ? lower_all(without_unread(lower_products(function))) : function;
      functions_.push_back(lowered);
    }
    return module_.with_operands(functions_);
  }

 private:
  Node lower_products(Node graph) {
    Substitution values;
    visit(graph, [&](Node node) {
      if (node.is<Let>()) values[node[0]] = node[1];
    });
    return rewrite(graph, [&](Node node) {
      if (operator_of(node) != "matmul") return node;
      Nodes permutations;
      for (const Node operand : node) {
        const Node source = values.contains(operand) ? values[operand] : operand;
        const bool is_seen_through = operator_of(source) == "permute_dims" &&
                                     (source == operand || source[0].is<Var, Blob>());
        permutations.push_back(is_seen_through ? source : Node());
      }
      return call_of(node, permutations);
    });
  }

  static Node without_unread(Node graph) {
    std::unordered_map<Node, int> mentions;
    visit(graph, [&](Node node) { ++mentions[node]; });
    Nodes statements = graph[1].operands();
    std::erase_if(statements, [&](Node each) {
      return each.is<Let>() && operator_of(each[1]) == "permute_dims" && mentions[each[0]] == 1;
    });
    return graph.with_operand(Graph::Slot::body, seq(statements));
  }

  Node lower_all(Node graph) {
    return rewrite(graph, [&](Node node) {
      return operator_of(node).empty() ? node : call_of(node, Nodes(node.size()));
    });
  }

  Node call_of(Node call, const Nodes& permutations) {
    const Node inferred = result_type(call);
    if (!equal(inferred[0], call.type()[0]) || inferred.dtype() != call.dtype())
      throw Error("this type is not the one that the operands give");
    const std::string name =
        names_.fresh(fmt::format("{}_{}", operator_of(call), functions_.size()));
    Loops loops(call, permutations);
    functions_.push_back(loops.function(name));
    return make(CallTir::kKind, {global(name), list(loops.arguments)}, {}, call.type());
  }

  Node module_;
  FunctionNames names_;
  Nodes functions_;
};

}  // namespace

Node lower(Node module) { return Lowering(module).run(); }

}  // namespace tenon::relax
