#include "passes.hpp"

#include <fmt/core.h>

#include <array>
#include <unordered_set>

#include "lowering.hpp"
#include "support/lacks.hpp"

namespace nn {
namespace {

using namespace tenon;

struct Lowering {
  std::string_view kind;
  size_t inputs;  // the operands after these are packed into the func
  void (*check)(Node);
  void (*write)(Node, Kernel&);
};

template <auto Read>
constexpr Lowering lowering(std::string_view kind, size_t inputs) {
  return {kind, inputs, [](Node node) { Read(node); },
          [](Node node, Kernel& kernel) { lower(Read(node), kernel); }};
}

constexpr std::array kLowerings{
    lowering<read_conv2d>("nn.conv2d", 1),
    lowering<read_depthwise_conv2d>("nn.depthwise_conv2d", 1),
    lowering<read_fully_connected>("nn.fully_connected", 1),
    lowering<read_average_pool2d>("nn.average_pool2d", 1),
    lowering<read_add>("nn.add", 2),
    lowering<read_softmax>("nn.softmax", 1),
};

const Lowering* find_lowering(Node node) {
  for (const Lowering& candidate : kLowerings) {
    if (candidate.kind == node.kind_name()) return &candidate;
  }
  return nullptr;
}

class Lowerer {
 public:
  explicit Lowerer(Node module) : module_(module) {
    for (const Node function : module) names_.emplace(function.text());
  }

  Node run() {
    for (const Node function : module_) {
      functions_.push_back(function.is<Graph>() ? lower_graph(Graph(function)) : function);
    }
    return module_.with_operands(functions_);
  }

 private:
  Node lower_graph(Graph graph) {
    const Machine machine = Machine::of(target_of(module_, graph));
    return rewrite(graph, [&](Node node) {
      const Lowering* const found = find_lowering(node);
      return found != nullptr ? lower_operator(node, *found, machine) : node;
    });
  }

  Node lower_operator(Node node, const Lowering& lowering, const Machine& machine) {
    lowering.check(node);
    Kernel kernel{machine, {}, buffer("output", shape_of(node), node.dtype()), {}};
    Nodes arguments = node.operands();
    arguments.resize(lowering.inputs);
    for (const Node argument : arguments) {
      const char* const name = kernel.inputs.empty() ? "input" : "other";
      kernel.inputs.push_back(buffer(name, shape_of(argument), argument.dtype()));
    }
    lowering.write(node, kernel);

    Nodes params(kernel.inputs.begin(), kernel.inputs.end());
    params.push_back(kernel.output);
    std::string name;
    do {
      name = fmt::format("{}_{}", lowering.kind.substr(lowering.kind.find('.') + 1), count_++);
    } while (!names_.insert(name).second);
    functions_.push_back(make(Func::kKind, {list(params), kernel.nest.finish()},
                              {{"hidden", boolean(true)}}, {}, name));
    return make(CallTir::kKind, {global(name), list(arguments)}, {}, node.type());
  }

  Node module_;
  Nodes functions_;
  std::unordered_set<std::string> names_;
  int count_ = 0;
};

template <typename Each>
void for_each_graph_node(Node module, Each each) {
  for (const Node function : module) visit(Graph(function), each);
}

void report_opaque(Node module) {
  support::Lacks lacks;
  Node first;
  for_each_graph_node(module, [&](Node node) {
    if (node.kind_name() != "nn.opaque") return;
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
    const Lowering* const found = binding ? find_lowering(binding.value()) : nullptr;
    if (found == nullptr) return;
    try {
      found->check(binding.value());
    } catch (const Error& error) {
      // A model file has no lines, so only the result's name tells which operator it is.
      throw Error(error.where(), fmt::format("{} = {}", binding.var().text(), error.what()));
    }
  });
  return module;
}

Node lower_operators(Node module) { return Lowerer(check_operators(module)).run(); }

}  // namespace nn
