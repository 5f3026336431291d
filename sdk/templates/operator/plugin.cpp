// An operator: its meaning, and a pass that turns it into loops.
#include <cmath>
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

constexpr std::string_view kSoftsign = "PLUGIN_IDENTIFIER.softsign";

void require_floats(Node node, Node x) {
  if (!x.type().is<TensorType>() || x.dtype() != kFloat32)
    throw Error(node.location(), "softsign takes one tensor of float32");
}

void compute(Node node, std::span<const DLTensor> operands, std::span<const DLTensor> results) {
  require_floats(node, node[0]);
  int64_t count = 1;
  for (const int64_t extent : std::span(results[0].shape, results[0].ndim)) count *= extent;
  const auto* const x = static_cast<const float*>(operands[0].data);
  auto* const y = static_cast<float*>(results[0].data);
  for (int64_t at = 0; at < count; ++at) y[at] = x[at] / (1 + std::fabs(x[at]));
}

// None if the node is something else. An importer keeps a custom operator as `nn.opaque`.
Node input_of_softsign(Node node) {
  if (node.kind_name() == kSoftsign) return node[0];
  const bool is_custom = node.kind_name() == "nn.opaque" && node.attr("name").text() == "Softsign";
  return is_custom && node[0].size() == 1 ? node[0][0] : Node();
}

Node softsign_func(const std::string& name, Node shape) {
  Nodes extents;
  Nodes counters;
  for (const Node extent : shape) {
    // A func has symbols of its own, which take their values from its arguments.
    extents.push_back(extent.is<Int>() ? extent : var("n", data_type(extent.dtype())));
    counters.push_back(var("i", data_type(extent.dtype())));
  }
  const Buffer input = buffer("input", list(extents), kFloat32);
  const Buffer output = buffer("output", list(extents), kFloat32);
  const Node x = load(input, counters);
  const Node divisor = binary<Add>(make(Abs::kKind, {x}), real(1, kFloat32));
  Node body = store(output, counters, binary<Div>(x, divisor));
  for (size_t axis = extents.size(); axis-- > 0;)
    body = for_loop(counters[axis], integer(0, extents[axis].dtype()), extents[axis], body);
  return make(Func::kKind, {list({input, output}), body}, {{"hidden", boolean(true)}}, {}, name);
}

Node lower(Node module) {
  Nodes added;
  const Node lowered = rewrite(module, [&](Node node) {
    const Node x = input_of_softsign(node);
    if (!x) return node;
    require_floats(node, x);
    const std::string name = "PLUGIN_IDENTIFIER_softsign_" + std::to_string(added.size());
    added.push_back(softsign_func(name, shape_of(x)));
    return make(CallTir::kKind, {global(name), list({x})}, {}, node.type());
  });
  Nodes functions = lowered.operands();
  functions.insert(functions.end(), added.begin(), added.end());
  return lowered.with_operands(functions);
}

}  // namespace

TENON_COMPONENTS(evaluator<compute>(kSoftsign), pass<lower>("PLUGIN_NAME"));
