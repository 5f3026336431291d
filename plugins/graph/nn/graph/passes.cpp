#include "nn/graph/passes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <tenon/draft/function_names.hpp>
#include <tenon/draft/kinds/nn.hpp>
#include <tenon/draft/lacks.hpp>
#include "nn/convolution/patches.hpp"
#include "nn/graph/absorb_copies.hpp"
#include "nn/graph/any_rows.hpp"
#include "nn/graph/chains.hpp"
#include "nn/graph/epilogues.hpp"
#include "nn/graph/integer_products.hpp"
#include "nn/graph/sharing.hpp"
#include "nn/operators/recipes.hpp"
#include "nn/primitives/services.hpp"

namespace tenon::nn {
namespace {

// What computes one checked operator.
struct Implementation {
  size_t inputs;  // the operands after these are packed into the func
  std::function<void(Kernel&)> write;
  std::function<void(Tensors, Tensors)> evaluate;
  std::function<void(Kernel&)> write_plainly{};  // if `write` is tuned past what a mesh can split
};

Implementation following(const Recipe& recipe, size_t inputs) {
  return {inputs,
          [=](Kernel& kernel) {
            Steps steps(kernel);
            recipe(steps);
          },
          [=](Tensors operands, Tensors results) {
            Steps steps(operands, results);
            recipe(steps);
          }};
}

template <typename Operator>
Implementation tuned(const Operator& checked, size_t inputs) {
  return {inputs, [=](Kernel& kernel) { lower(checked, kernel); },
          [=](Tensors operands, Tensors results) { compute(checked, operands, results.front()); }};
}

template <Recipe (*Read)(Node)>
Implementation described(Node node) {
  return following(Read(node), node.size());
}

template <Convolution (*Read)(Node)>
Implementation convolution(Node node) {
  const Convolution conv = Read(node);
  Implementation plain = following(recipe::convolution(conv), 1);
  plain.write_plainly = plain.write;
  if (conv.has_tuned_nests()) {
    Implementation fast = tuned(conv, 1);
    fast.write_plainly = plain.write;
    return fast;
  }
  plain.write = [conv, write = plain.write](Kernel& kernel) {
    if (!lower_by_patches(conv, kernel)) write(kernel);
  };
  return plain;
}

using Implement = Implementation (*)(Node);

constexpr auto kOperators = std::to_array<std::pair<std::string_view, Implement>>({
    {"nn.conv2d", convolution<read_conv2d>},
    {"nn.depthwise_conv2d", convolution<read_depthwise_conv2d>},
    {"nn.transpose_conv2d", convolution<read_transpose_conv2d>},
    {"nn.fully_connected", convolution<read_fully_connected>},
    {"nn.coded", convolution<read_coded>},
    {"nn.add", [](Node node) { return tuned(read_add(node), 2); }},
    {"nn.unary", described<recipe::elementwise>},
    {"nn.binary", described<recipe::elementwise>},
    {"nn.strided", described<recipe::strided>},
    {"nn.concatenate", described<recipe::concatenate>},
    {"nn.pad", described<recipe::pad>},
    {"nn.gather", described<recipe::gather>},
    {"nn.resize", described<recipe::resize>},
    {"nn.average_pool2d", described<recipe::average_pool2d>},
    {"nn.max_pool2d", described<recipe::max_pool2d>},
    {"nn.reduce", described<recipe::reduce>},
    {"nn.softmax", described<recipe::softmax>},
    {"nn.log_softmax", described<recipe::log_softmax>},
    {"nn.batch_matmul", described<recipe::batch_matmul>},
    {"nn.svdf", described<recipe::svdf>},
    {"nn.lstm", described<recipe::lstm>},
});

// These two kinds are operators of any shape and dtype too, and their recipes take only some.
bool is_beyond_recipes(Node node) {
  if (!node.is<kinds::nn::Concatenate, kinds::nn::Softmax>()) return false;
  const auto is_beyond = [](Node tensor) {
    const Node shape = shape_of(tensor);
    return (tensor.dtype().is_float() && tensor.dtype() != kFloat32) ||
           !std::ranges::all_of(shape, [](Node extent) { return extent.constant() > 0; });
  };
  return is_beyond(node) || std::ranges::any_of(node, is_beyond);
}

// Null for other kinds.
Implement find_operator(Node node) {
  if (node.category() != "value" || is_beyond_recipes(node)) return nullptr;
  for (const auto& [kind, implement] : kOperators) {
    if (kind == node.kind_name()) return implement;
  }
  return nullptr;
}

// An LSTM that has microkernels packs its weights, and so takes only the input and the states.
Implementation suited(Implementation plain, Node node, const Machine& machine) {
  if (!node.is<kinds::nn::Lstm>()) return plain;
  const std::function<void(Kernel&)> write = lstm_by_patches(node, machine);
  return write ? Implementation{3, write, plain.evaluate} : plain;
}

Nodes first_operands(Node node, size_t count) {
  Nodes operands = node.operands();
  operands.resize(count);
  return operands;
}

class Lowerer {
 public:
  explicit Lowerer(Node module) : module_(module), names_(module) {}

  Node run() {
    for (const Node function : module_) {
      functions_.push_back(function.is<Graph>() ? lower_graph(Graph(function)) : function);
    }
    return module_.with_operands(functions_);
  }

 private:
  Node lower_graph(Graph graph) {
    // A mesh splits no nest that accesses vectors; its own loops are vectorized afterwards.
    const bool is_splittable = option("splittable").integer() != 0;
    const bool wants_plain_loops = is_splittable && option("for_gpu").integer() == 0;
    const Machine machine = is_splittable ? Machine() : Machine::of(target_of(module_, graph));
    graph = Graph(absorb_copies(graph));
    const Filters shared =
        option("share_weights").integer() != 0 ? filters_to_share(graph) : Filters();
    std::map<Node, std::pair<Node, size_t>, tensors::ByStructure> callees;  // and their inputs
    const bool is_host = machine.lanes > 1 && machine.microkernels.empty();
    const size_t first_function = functions_.size();
    if (is_host) graph = with_epilogues(graph, machine);
    if (machine.has_maps) graph = with_chains(graph, machine);
    const Node lowered = rewrite(graph, [&](Node node) {
      const Implement implement = find_operator(node);
      const std::optional<Convolution> sums = is_host ? as_dense_sums(node) : std::nullopt;
      if (implement == nullptr && !sums) return node;
      auto& [callee, inputs] = callees[outline_of(node)];
      if (!callee) {
        const Implementation implementation =
            sums ? tuned(*sums, 1) : suited(implement(node), node, machine);
        const bool shares_weights = shared.contains(filter_of(node));
        inputs = implementation.inputs;
        callee = function_for(node, first_operands(node, inputs),
                              wants_plain_loops && implementation.write_plainly
                                  ? implementation.write_plainly
                                  : implementation.write,
                              {machine, {}, {}, {}, shares_weights, {}, {}});
      }
      Nodes arguments = first_operands(node, inputs);
      std::erase(arguments, Node());
      return make(CallTir::kKind, {callee, list(arguments)}, {}, node.type());
    });
    // Firmware keeps a func for each layer, which `lower-peak` can then fuse with its neighbours.
    if (!is_host) return lowered;
    return with_products_of_any_rows(Graph(with_code_shared(lowered, functions_, first_function)),
                                     machine, names_, functions_);
  }

  Graph with_chains(Graph graph, const Machine& machine) {
    return with_chains_fused(graph, [&](Node last, const Nodes& tensors, const Elementwise& chain) {
      const Node callee = function_for(last, tensors, following(chain, tensors.size()).write,
                                       {machine, {}, {}, {}, false, {}, {}});
      return make(CallTir::kKind, {callee, list(tensors)}, {}, last.type());
    });
  }

  Graph with_epilogues(Graph graph, const Machine& machine) {
    tensors::Rewriter rewriter;
    return rewriter.rewrite(graph, [&](Node value) -> Node {
      const std::optional<LayerWithMap> both = LayerWithMap::ending_in(value, rewriter);
      if (!both) return {};
      const auto write = [&](Kernel& kernel) {
        kernel.epilogue = both->epilogue(kernel);
        find_operator(both->layer)(both->layer).write(kernel);
      };
      Draft result(both->layer);
      result.type = value.type();
      const Node callee =
          function_for(result.make(), both->tensors, write, {machine, {}, {}, {}, false, {}, {}});
      return make(CallTir::kKind, {callee, list(both->tensors)}, {}, value.type());
    });
  }

  // The node gives its name and the type of its results.
  Node function_for(Node node, const Nodes& tensors, const std::function<void(Kernel&)>& write,
                    Kernel kernel) {
    Nodes params;
    const auto add_param = [&](std::string_view name, Node type) {
      return Buffer(params.emplace_back(buffer(name, type[0], type.dtype())));
    };
    for (const Node operand : tensors) {
      const std::string_view name = kernel.inputs.empty() ? "input" : "other";
      kernel.inputs.push_back(operand ? add_param(name, operand.type()) : Buffer());
    }
    const bool is_tuple = node.type().is<TupleType>();
    kernel.output = add_param("output", is_tuple ? node.type()[0] : node.type());
    for (const Node type : is_tuple ? node.type().operands(1) : Nodes()) {
      kernel.further_outputs.push_back(add_param("next", type));
    }
    write(kernel);

    const std::string_view kind =
        node.attr("function") ? node.attr("function").text() : node.kind_name();
    const std::string name =
        names_.fresh(fmt::format("{}_{}", kind.substr(kind.find('.') + 1), count_++));
    functions_.push_back(make(Func::kKind, {list(params), kernel.nest.finish()},
                              {{"hidden", boolean(true)}}, {}, name));
    return global(name);
  }

  Node module_;
  Nodes functions_;
  FunctionNames names_;
  int count_ = 0;
};

template <typename Each>
void for_each_graph_node(Node module, Each each) {
  for (const Node function : module) visit(Graph(function), each);
}

void report_opaque(Node module) {
  Lacks lacks;
  Node first;
  for_each_graph_node(module, [&](Node node) {
    if (!node.is<kinds::nn::Opaque>()) return;
    if (!first) first = node;
    lacks.add_operator(node.attr("name").text(), node.attr("custom").integer() != 0,
                       node.attr("reason").text());
  });
  lacks.report(first.location());
}

}  // namespace

Node check_operators(Node module) {
  report_opaque(module);
  for_each_graph_node(module, [](Node node) {
    const Let binding(node);
    const Implement implement = find_operator(binding.value());
    if (implement == nullptr) return;
    try {
      implement(binding.value());
    } catch (const Error& error) {
      // A model file has no lines, so only the result's name tells which operator it is.
      throw Error(error.where(), fmt::format("{} = {}", binding.var().text(), error.what()));
    }
  });
  return module;
}

void evaluate_operator(Node node, Tensors operands, Tensors results) {
  find_operator(node)(node).evaluate(operands, results);
}

Node lower_operators(Node module) {
  const Node without_layers = Lowerer(check_operators(module)).run();
  if (option("for_gpu").integer() != 0) return primitives::with_gpu_nests(without_layers);
  return primitives::with_nests(without_layers, option("splittable").integer() != 0);
}

}  // namespace tenon::nn
