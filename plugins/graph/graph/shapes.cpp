#include "graph/shapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "graph/edges.hpp"

namespace tenon::graph {
namespace {

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const char* next = text.data(); next != text.data() + text.size();) {
    const bool is_parted = shape.empty() || *next++ == 'x';
    int64_t extent = -1;
    next = std::from_chars(next, text.data() + text.size(), extent).ptr;
    if (!is_parted || extent < 0)
      throw Error({}, fmt::format("specialize.shapes: write '{}' as in 1x3x224x224", text));
    shape.emplace_back(extent);
  }
  return shape;
}

[[noreturn]] void fail_shape(Tensor input, const Shape& given) {
  throw Error({}, fmt::format("'{}' must have the shape {}, but it is given {}", label_of(input),
                              to_text(input.shape()), to_text(given)));
}

Node with_constants_folded(Node extents) {
  return map_operands(extents, [](Node extent) {
    const std::optional<int64_t> value = Extent(extent).constant();
    return value ? integer(*value, extent.dtype()) : extent;
  });
}

// Puts numbers for the symbols. A parameter that is such a symbol goes.
Node with_symbols(Node entry, const Substitution& symbols) {
  Nodes params = entry[0].operands();
  std::erase_if(params, [&](Node param) { return symbols.contains(param); });
  Nodes outputs;
  for (const Node output : entry.attr("outputs"))
    outputs.push_back(
        integer(std::ranges::find(params, entry[0][output.integer()]) - params.begin()));
  if (entry.is<Func>()) entry = entry.with_attr("outputs", list(outputs));
  return rewrite(entry.with_operand(0, list(params)), [&](Node original, Node node) {
    if (const auto found = symbols.find(original); found != symbols.end()) return found->second;
    if (node == original || !node.is<TensorType, Buffer, Allocate>()) return node;
    const size_t slot = node.is<TensorType>() ? 0 : 1;
    return node.with_operand(slot, with_constants_folded(node[slot]));
  });
}

}  // namespace

DType element_of(Node input) {
  const op::Unknown unknown(input.type());
  return unknown ? DType::parse(unknown.element().text()).value_or(kFloat32) : input.dtype();
}

Shapes shapes_in_options(Node entry) {
  Shapes shapes;
  for (const Node item : option("shapes")) {
    const auto [name, text] = split_setting(item, "shapes");
    shapes.emplace_back(find_named(entry[0].operands(), name, "input"), parse_shape(text));
  }
  return shapes;
}

Node with_shapes(Node entry, const Shapes& shapes, bool are_symbols_shared) {
  Substitution symbols;
  Substitution inputs;
  for (const auto& [input, shape] : shapes) {
    const Node stated = shape_of(input);
    if (!input.type().is<op::Unknown>() && stated.size() != shape.size()) fail_shape(input, shape);
    for (size_t axis = 0; axis < stated.size(); ++axis) {
      const Node extent = stated[axis];
      if (extent.is<Var>()) symbols.emplace(extent, cast(extent.dtype(), shape[axis].node()));
    }
    if (are_symbols_shared) continue;
    Draft fixed(input);
    fixed.type = tensor_type(to_list(shape), element_of(input));
    inputs[input] = fixed.make();
  }
  for (const auto& [input, shape] : shapes) {
    for (size_t axis = 0; const Node extent : shape_of(input)) {
      const bool is_free = extent.is<Var>() && !are_symbols_shared;
      if (Extent(substitute(extent, symbols)) != shape[axis++] && !is_free)
        fail_shape(input, shape);
    }
  }
  return shapes.empty() ? entry : with_symbols(substitute(entry, inputs), symbols);
}

void require_shapes(const Nodes& inputs, bool may_be_symbolic) {
  std::string open;
  std::vector<std::string> settings;
  for (const Tensor input : inputs) {
    const bool has_rank = !input.type().is<op::Unknown>();
    if (has_rank && (may_be_symbolic || input.count())) continue;
    open += fmt::format("\n  '{}' has {}", label_of(input),
                        has_rank ? "the shape " + to_text(input.shape()) : "no stated shape");
    std::vector<int64_t> example;
    for (const Extent& extent : input.shape()) example.push_back(extent.constant().value_or(1));
    settings.push_back(fmt::format("{}={}", label_of(input),
                                   has_rank ? fmt::to_string(fmt::join(example, "x")) : "1x2"));
  }
  if (open.empty()) return;
  throw Error(
      fmt::format("this pipeline needs the shapes of these inputs:{}\n  fix them as in "
                  "--set specialize.shapes={}",
                  open, fmt::join(settings, ",")));
}

}  // namespace tenon::graph
