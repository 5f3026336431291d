// The passes that bring a program to the form that the rest expects.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/layout.hpp>
#include <tenon/draft/cpu_code.hpp>

#include <tenon/draft/divisors.hpp>
#include "cuda/cpu_functions.hpp"
#include "cuda/kinds.hpp"
#include "cuda/passes.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int kDeepestCalls = 32;

Node inline_calls(Node module, Node code, int depth);

Node inlined(Node module, Call call, int depth) {
  const Func callee(find_function(module, call.callee().text()));
  bool returns = false;
  visit(callee.body(), [&](Node node) { returns = returns || node.is<Return>(); });
  if (!callee || returns || depth == kDeepestCalls) {
    throw Error(fmt::format("'{}' cannot be inlined: it is a graph, returns, or is recursive",
                            call.callee().text()));
  }
  Nodes scalars;
  Nodes views;
  Nodes unknowns;
  Substitution values;
  analysis::Equations equations;
  for (size_t index = 0; index < callee.params().size(); ++index) {
    const Buffer param(callee.params()[index]);
    const Node argument = call[index + 1];
    const Buffer given(argument);
    const Node start = !given ? argument
                       : given.elem_offset()
                           ? address_of(given, Nodes(given.shape().size(), integer(0)))
                           : given.data();
    if (!param) {
      scalars.push_back(let(callee.params()[index], start));
      continue;
    }
    if (param.elem_offset() || (given.strides() && !param.strides())) {
      throw Error(fmt::format("'{}' must be compact, or state its strides, and have no offset",
                              param.text()));
    }
    views.insert(views.end(), {let(param.data(), start), decl_buffer(param)});
    for (const Node symbol : analysis::layout_symbols(param)) {
      const bool is_param = std::count(callee.params().begin(), callee.params().end(), symbol) != 0;
      if (!is_param && std::count(unknowns.begin(), unknowns.end(), symbol) == 0)
        unknowns.push_back(symbol);
    }
    if (!given || analysis::layout_symbols(param).empty()) continue;
    const analysis::Equations more = analysis::match_layout(param, analysis::layout_of(given));
    equations.insert(equations.end(), more.begin(), more.end());
  }
  analysis::solve(equations, unknowns, values);
  const Node body = seq({seq(scalars), seq(views), inline_calls(module, callee.body(), depth + 1)});
  const Node checks = seq(analysis::check_arguments(call, callee));
  return placed_by_target(module, callee, seq({checks, clone(substitute(body, values))}));
}

// A func that only returns an expression of its scalar parameters; none for any other.
Node inlined_value(Node module, Call call, int depth) {
  const Func callee(find_function(module, call.callee().text()));
  const Node result = Return(callee.body()[0]).value();
  if (!result || result.type() != call.type() || depth == kDeepestCalls) return {};
  Substitution values;
  for (const Node param : callee.params()) {
    const Node argument = call[values.size() + 1];
    if (!param.is<Var>() || analysis::Bounds().purity(argument) == analysis::Purity::kEffects)
      return {};
    values[param] = argument;
  }
  return substitute(inline_calls(module, result, depth + 1), values);
}

Node inline_calls(Node module, Node code, int depth) {
  return rewrite(code, [&](Node node) {
    if (node.is<Evaluate>() && node[0].is<Call>()) return inlined(module, Call(node[0]), depth);
    const Node value = node.is<Call>() ? inlined_value(module, Call(node), depth) : Node();
    return value ? value : node;
  });
}

// TVM's spelling of the product leaves its shape to the other uses of its fragments.
Node with_wmma_shapes(Node function) {
  std::unordered_map<Node, int> rows;
  visit(function, [&](Node node) {
    if (node.kind() < TENON_CORE_KIND_COUNT || node.kind_name() != kLoadMatrix) return;
    const At at(node.location());
    rows[node[0]] = Fragment(node).m;
  });
  if (rows.empty()) return function;
  return rewrite(function, [&](Node node) {
    const bool is_known = node.kind_name() == kWmma && rows.contains(node[2]);
    return is_known ? node.with_attr("m", integer(rows[node[2]])) : node;
  });
}

class Aligner {
 public:
  explicit Aligner(Func function) : bounds_(function) {}

  Node operator()(Node node) {
    if (node.is<Buffer>() || node.size() == 0) return node;
    const analysis::Bounds::Scope scope(bounds_);
    if (node.is<For, LaunchThread, Let>()) bounds_.enter(node);
    if (node.is<Let>() && node[0].dtype().is_handle()) derived_[node[0]] = alignment_of(node[1]);
    node = map_operands(node, *this);
    const Ramp run(node.is<Load, Store>() ? node[node.size() - 1] : Node());
    if (run.stride().constant() != 1) return node;
    Nodes first = node.operands(node.is<Store>() ? 2 : 1);
    first.back() = run.base();
    if (alignment_of(address_of(node[0], first)) >= gpu::access_alignment(node)) return node;
    remark(node.location(), "this vector is accessed lane by lane: it may not be aligned");
    return node.with_operand(node.size() - 1,
                             gpu::lane_by_lane_indices(run.base(), run.dtype().lanes));
  }

 private:
  // Storage is aligned for the accesses that it gets.
  int64_t alignment_of(Node pointer) {
    if (pointer.is<Var>()) return derived_.contains(pointer) ? derived_[pointer] : kVectorBytes;
    const AddressOf element(pointer);
    if (!element) return 1;
    const Buffer view(element.buffer());
    const Node index = analysis::flat_index(view, element.indices());
    const int64_t bytes =
        analysis::known_divisor(index, kVectorBytes, bounds_) * view.dtype().bytes();
    return std::min(bytes & -bytes, alignment_of(view.data()));
  }

  analysis::Bounds bounds_;
  std::unordered_map<Node, int64_t> derived_;
};

}  // namespace

Node bind_threads(Node module) {
  const Func entry(entry_of(module));
  if (!entry) throw Error("the entry must be a func: run lower-graph first");
  warn_of_cpu_targets(module);
  const Func gathered = gpu::gather_kernels(Func(inline_calls(module, entry, 0)));
  visit(gathered, [](Node node) {
    if (!node.is<Call>()) return;
    throw Error(node.location(), fmt::format("'{}' cannot be inlined: to give a value on a GPU, "
                                             "its body must be one return of scalars",
                                             node[0].text()));
  });
  const Node target = make(Target::kKind, {},
                           {{"name", str("cuda")},
                            {"codegen", option("codegen")},
                            {"isa", str("cuda")},
                            {"vector_bytes", integer(kVectorBytes)}});
  const Node lowered = gpu::map_kernels(gathered, [](const gpu::Kernel& kernel) {
    const gpu::Kernel whole(gpu::moved_to_gpu(kernel.root, "a kernel calls it"));
    return gpu::lower_allreduce(whole, false, option("shuffles").integer() != 0);
  });
  return with_global_infos(module.with_operands({lowered}), "targets", {target});
}

Node legalize(Node module) {
  return map_operands(module, [](Node function) {
    return function.is<Func>() ? with_wmma_shapes(Aligner(Func(function))(function)) : function;
  });
}

}  // namespace tenon::cuda
