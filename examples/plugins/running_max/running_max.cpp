// A primitive has a type and loops. The ONNX operator com.example.Drawdown, which is how far each
// element lies below the largest so far, needs only a definition.
#include <tenon/draft/tensors.hpp>

namespace {

using namespace tenon;
using namespace tenon::tensors;

Node infer(Node node) {
  if (Tensor(node[0]).rank() != 1) throw Error("running_max.scan takes a vector");
  return node[0].type();
}

Node lower(Node /*node*/, const Nodes& buffers) {
  const Node input = buffers[0];
  const Node output = buffers[1];
  const Node length = shape_of(input)[0];
  const Node i = var("i", length.dtype());
  const Node each = load(input, {i});
  const Node first = store(output, {i}, each);
  const Node later = store(output, {i}, binary<Max>(load(output, {i - 1}), each));
  return for_loop(i, integer(0, i.dtype()), length, if_then(binary<Eq>(i, 0), first, later));
}

Definition define_drawdown(Node node) {
  const Nodes inputs = node[0].operands();
  if (inputs.size() != 1) throw Error("Drawdown takes one input");
  const Tensor peak =
      with_inferred_type(make(find_kind("running_max.scan"), inputs, {}, inputs[0].type()));
  return {.body = elementwise(Sub::kKind, peak, inputs[0])};
}

}  // namespace

TENON_COMPONENTS(inferrer<infer>("running_max.scan"), lowering<lower>("running_max.scan"),
                 definer<define_drawdown>("onnx.op.com.example.Drawdown"));
