// Settles what the entry takes and gives, and then the type of everything in between.
#include <fmt/format.h>

#include <algorithm>
#include <tenon/draft/search.hpp>

#include "graph/edges.hpp"
#include "graph/inference.hpp"
#include "graph/loops.hpp"
#include "graph/precision.hpp"
#include "graph/shapes.hpp"

namespace tenon::graph {
namespace {

// What a file says of its outputs: for each name, a list of extents with -1 for a free one.
constexpr std::string_view kStatedShapes = "stated_shapes";

// For each name, the extents that an input has unless it is given others. A format whose operators
// need constant shapes has these for all inputs with free axes.
constexpr std::string_view kDefaultShapes = "default_shapes";

Graph without_hints(Graph entry) {
  const Node attrs = entry.attr("attrs").with_attr(kStatedShapes, {}).with_attr(kDefaultShapes, {});
  return Graph(entry.with_attr("attrs", attrs));
}

bool changes_the_graph() {
  return option("values").size() + option("state").size() + option("outputs").size() != 0 ||
         option("quantized_edges").integer() != 0;
}

class Specializer {
 public:
  Specializer(Graph entry, Node examples)
      : stated_shapes_(entry.attr("attrs").attr(kStatedShapes)),
        default_shapes_(entry.attr("attrs").attr(kDefaultShapes)),
        edges_(without_hints(entry)),
        examples_(examples) {}

  Graph run(bool needs_types) {
    edges_.adopt(
        Graph(with_shapes(edges_.graph(), shapes_in_options(edges_.graph()), !needs_types)));
    if (option("outputs").size() != 0) edges_.cut_at(option("outputs").operands());
    if (needs_types) take_shapes_from_examples();
    take_default_shapes();
    for (const Node item : option("values")) edges_.fix_value(item);
    if (needs_types) infer();
    for (const Node item : option("state")) {
      const auto [output, input] = split_setting(item, "state");
      edges_.tie_state(find_named(edges_.outputs, output, "output"),
                       find_named(edges_.inputs, input, "input"));
    }
    if (option("quantized_edges").integer() != 0) edges_.quantize_edges();
    return without_dead_values(edges_.graph());
  }

 private:
  [[nodiscard]] Nodes inputs_named_in(std::string_view key) const {
    Nodes named;
    for (const Node item : option(key)) {
      const auto [left, right] = split_setting(item, key);
      named.push_back(find_named(edges_.inputs, key == "state" ? right : left, "input"));
    }
    return named;
  }

  // As a run matches them: by name, and the others in order.
  [[nodiscard]] std::vector<std::pair<Node, Node>> inputs_with_examples() const {
    Nodes open = edges_.inputs;
    for (const Nodes& leaving : {inputs_named_in("values"), inputs_named_in("state")})
      std::erase_if(open, [&](Node input) { return std::ranges::count(leaving, input) != 0; });
    std::vector<std::pair<Node, Node>> pairs;
    for (const bool by_name : {true, false}) {
      for (const Node example : examples_) {
        const Node name = example.attr("name");
        if (bool(name) != by_name || (!by_name && open.empty())) continue;
        pairs.emplace_back(by_name ? find_named(open, name.text(), "input") : open.front(),
                           example);
        std::erase(open, pairs.back().first);
      }
    }
    return pairs;
  }

  void take_shapes_from_examples() {
    Shapes shapes;
    for (const auto& [input, example] : inputs_with_examples()) {
      const Node type = example.attr("type");
      // Whether the example fits is for the run to say, where it has nothing to settle.
      if (!input.type().is<TensorType>() || !Tensor(input).count())
        shapes.emplace_back(input, to_shape(type[0]));
      if (type.dtype() == element_of(input)) matched_.emplace_back(input.text(), example);
    }
    edges_.adopt(Graph(with_shapes(edges_.graph(), shapes, false)));
    // State is for one stream. If that guess is wrong, the output will not fit it.
    shapes.clear();
    for (const Tensor input : inputs_named_in("state")) {
      Shape shape = input.shape();
      for (Extent& extent : shape) extent = extent.constant().value_or(1);
      if (!input.count()) shapes.emplace_back(input, shape);
    }
    edges_.adopt(Graph(with_shapes(edges_.graph(), shapes, false)));
  }

  void take_default_shapes() {
    Shapes shapes;
    for (const Tensor input : edges_.inputs) {
      const Node stored = default_shapes_.attr(input.text());
      if (!stored || input.count()) continue;
      shapes.emplace_back(input, to_shape(stored));
      const std::string notice = fmt::format(
          "'{}' has the dynamic shape {}, and is taken as {}; specialize.shapes can give another",
          label_of(input), to_text(input.shape()), to_text(to_shape(stored)));
      // One sample at a time is what most want of an open batch.
      count_of(input.shape(), 1).constant() ? remark(current_location(), notice)
                                            : warn(current_location(), notice);
    }
    edges_.adopt(Graph(with_shapes(edges_.graph(), shapes, false)));
  }

  void infer() {
    require_shapes(edges_.inputs, option("symbolic").integer() != 0);
    Substitution elements;
    for (const auto& [input, example] : matched_) {
      const Tensor param = find_named(edges_.inputs, input, "input");
      if (const Tensor given = example.attr("elements"); given && given.shape() == param.shape())
        elements[param] = given;
    }
    edges_.adopt(with_types(without_dead_values(edges_.graph()), elements));
    for (const Tensor output : edges_.outputs) compare_with_stated(output);
  }

  void compare_with_stated(Tensor output) const {
    const Node stated = stated_shapes_.attr(label_of(output));
    const auto may_be = [](const Extent& said, const Extent& is) {
      return said == -1 || !is.constant() || said == is;
    };
    if (!stated || std::ranges::equal(to_shape(stated), output.shape(), may_be)) return;
    warn(current_location(),
         fmt::format("the file states the shape {} for '{}', but its operators give {}",
                     to_text(to_shape(stated)), label_of(output), to_text(output.shape())));
  }

  Node stated_shapes_;
  Node default_shapes_;
  Edges edges_;
  Node examples_;
  std::vector<std::pair<std::string_view, Node>> matched_;  // the examples, by their inputs' names
};

Node with_settled_types(Node module) {
  const Node entry = entry_of(module);
  const bool needs_types =
      entry.is<Graph>() && contains(entry, [](Node node) { return is_unknown(node.type()); });
  if (!needs_types && !changes_the_graph() && option("shapes").size() == 0) return module;
  if (!entry || (entry.is<Func>() && changes_the_graph()))
    throw Error("specialize needs a graph as the entry; of a func it can only fix the shapes");
  const At at({entry.location().file, 0, 0});
  Nodes functions = module.operands();
  std::erase(functions, entry);
  const Node changed =
      entry.is<Func>()
          ? with_shapes(entry, shapes_in_options(entry), true)
          : with_loops_outlined(
                Specializer(Graph(entry), module.attr("example_inputs")).run(needs_types),
                functions);
  const auto position =
      std::distance(module.begin(), std::find(module.begin(), module.end(), entry));
  functions.insert(functions.begin() + position, changed);
  return module.with_operands(functions);
}

}  // namespace

Node specialize(Node module) {
  const DType precision = DType::parse(option("precision").text()).value_or(kFloat32);
  if (precision == kFloat32) return with_settled_types(module);
  if (!entry_of(module).is<Graph>())
    throw Error("specialize.precision needs a graph as the entry: loops state their own dtypes");
  return with_precision(with_settled_types(module), precision);
}

}  // namespace tenon::graph
