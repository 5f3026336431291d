// Kinds that the TVMScript plugin has never heard of, one of each sort.
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>

#include "random_module.hpp"

namespace {

using tenon::Node;

// Written as T.acme.span(first, last=...), while the node holds `first` and `count`.
Node parse_span(std::string_view /*spelling*/, Node call) {
  if (!call[0].is<tenon::Int>() || !call.attr("last").is<tenon::Int>()) {
    throw tenon::Error("a span needs two constants");
  }
  const int64_t count = call.attr("last").integer() - call[0].integer() + 1;
  return tenon::make(tenon::find_kind("acme.span"), {call[1]},
                     {{"first", call[0]}, {"count", tenon::integer(count)}});
}

Node print_span(Node span) {
  const Node last = tenon::integer(span.attr("first").integer() + span.attr("count").integer() - 1);
  return tenon::make(tenon::List::kKind, {span.attr("first"), span[0]}, {{"last", last}});
}

// Reports each node's place, for the test of locations.
Node locate(Node module) {
  tenon::visit(module, [](Node node) {
    if (node.is<tenon::Int, tenon::Float, tenon::Str, tenon::DataType>()) return;
    tenon::remark(node.location(), node.kind_name());
  });
  return module;
}

}  // namespace

TENON_PLUGIN(R"(
name = "script_test"
version = "0.1.0"
help = "Foreign kinds and random modules for the tests of TVMScript."

[importer.random]
help = "A random module from a seed."
extensions = [".seed"]
pipeline = "interpret"

[pass.locate]
help = "Remarks on where each node is."

[kind."acme.mix"]
category = "expr"
signature = "a: number, b: same; weight: float = 0.5, mode: str = 'fast', lambda: int = 0"
type = "=a"
spellings = ["T.acme.mix", "T.acme_mix"]
help = "An expression whose type is inferred."

[kind."acme.peek"]
category = "expr"
signature = "from: ptr!r, more: any*"
spellings = ["T.acme.peek"]
help = "An expression whose type is given."

[kind."acme.nameless"]
category = "expr"
signature = "a: expr?; dtype: str?"
help = "An expression without a spelling."

[kind."acme.copy"]
category = "stmt"
signature = "from: ptr!r, count: index, to: ptr!w; wait: flag = false"
spellings = ["extern:acme_copy"]
help = "A statement that TVM writes as an extern call."

[kind."acme.repeat"]
category = "stmt"
signature = "turn: var!def, count: index, body: body; hint: str?"
spellings = ["acme.repeat"]
help = "A statement with a body, which binds a variable."

[kind."acme.race"]
category = "stmt"
signature = "one: body, other: body?, referee: stmt?"
spellings = ["T.acme.race"]
help = "A statement with several bodies."

[kind."acme.span"]
category = "stmt"
signature = "body: body; first: int, count: int"
spellings = ["T.acme.span"]
services = ["tenon.syntax/1"]
help = "A statement with syntax hooks."

[kind."acme.spread"]
category = "type"
signature = "shape: [index], dtype: dtype; grid: info"
spellings = ["R.acme.Spread"]
help = "A type that cites a global info."

[kind."acme.blur"]
category = "value"
signature = "x: value, taps: blob?; radius: [int] = [1, 1]"
spellings = ["R.acme.blur"]
help = "A graph value."

[kind."acme.grid"]
category = "info"
signature = "; shape: [int], ids: [int]?"
spellings = ["I.acme.grid"]
help = "A global info."
)",
             tenon::importer<random_module>("random"), tenon::pass<locate>("locate"),
             tenon::syntax<parse_span, print_span>("acme.span"));
