#include <tenon/printer.h>

#include <tenon/sdk.hpp>

#include "tvmscript/math.hpp"
#include "tvmscript/print/printer.hpp"
#include "tvmscript/read/reader.hpp"
#include "tvmscript/text.hpp"

namespace tenon::script {
namespace {

Node print(Node module) { return str(print_module(module, option("print_as").text() == "v0.26")); }

Node generate(Node module) {
  return map({{"files", map({{"module.py", print(module)}})}, {"module", str("module.py")}});
}

std::optional<Emitted> emit_linked_constant(Node node,
                                            const std::vector<std::string>& /*operands*/) {
  const std::string symbol = std::string("__tvm_param__").append(node[0].text());
  if (sanitized(symbol) != symbol)
    throw Error(node.location(), "a linked constant's name must be an identifier");
  return Emitted{"(void*)" + symbol, {"extern const unsigned char " + symbol + "[];"}};
}

constexpr TenonPrinter kPrinter{sizeof(TenonPrinter), detail::node_to_node<print>};

}  // namespace
}  // namespace tenon::script

// clang-format off
#define TENON_MATH_KIND(name, signature)                                                      \
  "[kind.\"math." #name "\"]\ncategory = \"expr\"\ntype = \"=a\"\nsignature = \"" signature "\"\n" \
  "spellings = [\"T." #name "\"]\nhelp = \"As in C.\"\n"                                      \
  "services = [\"tenon.expander/1\", \"tenon.evaluator/1\", \"tenon.emitter/1@c\"]\n"
#define TENON_UNARY_KIND(name) TENON_MATH_KIND(name, "a: real")
#define TENON_BINARY_KIND(name) TENON_MATH_KIND(name, "a: real, b: same")
#define TENON_MATH_SERVICES(name)                                \
  tenon::expander<tenon::script::expand_math>("math." #name),    \
  tenon::evaluator<tenon::script::evaluate_math>("math." #name), \
  tenon::emitter<tenon::script::emit_math>("math." #name "@c"),
// clang-format on

TENON_PLUGIN(R"(
name = "tvmscript"
version = "0.1.0"
help = "Reads and prints TVMScript, the text form of the IR."

[importer.tvmscript]
help = "Parses TVMScript without running it."
extensions = [".py"]
pipeline = "host"
options.dialect = { type = "string", default = "detect", choices = ["detect", "v0.10", "v0.18", "v0.26"], help = "The TVM version whose meaning counts where a spelling changed." }
options.vscale = { type = "int", default = 1, help = "What T.vscale() is read as." }

[service."tenon.printer/1".tvmscript]
help = "Prints a module as TVMScript that reads back equal."
options.print_as = { type = "string", default = "v0.18", choices = ["v0.18", "v0.26"], help = "Whose spellings are printed; only v0.18 always reads back equal." }

[codegen.tvmscript]
help = "Writes the module as module.py."
options.print_as = { type = "string", default = "v0.18", choices = ["v0.18", "v0.26"], help = "Whose spellings are printed; only v0.18 always reads back equal." }

[kind."script.reducer"]
category = "part"
signature = "params: [var]!def, identities: [expr], results: body"
help = "What T.comm_reducer gives: from two tuples of parameters, one `evaluate` for each result."

[kind."script.call_packed"]
category = "expr"
type = "int32"
signature = "name: any, args: any*"
spellings = ["T.call_packed", "T.tvm_call_packed"]
help = "Calls a function that is registered with TVM's runtime, which may touch all that it is handed."

[kind."script.call_cpacked"]
category = "expr"
type = "int32"
signature = "name: any, args: any*"
spellings = ["T.call_cpacked", "T.tvm_call_cpacked"]
help = "Calls a C function by TVM's packed convention; it may touch all that it is handed."

[kind."script.make_shape"]
category = "expr"
type = "handle"
signature = "extents: index*"
spellings = ["T.tvm_stack_make_shape"]
help = "An array of extents, for a packed call."

[kind."script.make_array"]
category = "expr"
type = "handle"
signature = "data: ptr, shape: ptr, strides: expr, rank: index, example: expr, offset: index"
spellings = ["T.tvm_stack_make_array"]
help = "A DLTensor of the example's dtype, for a packed call."

[kind."script.lookup_param"]
category = "expr"
type = "handle"
signature = "name: str"
spellings = ["T.lookup_param"]
services = ["tenon.emitter/1@c"]
help = "The address of the constant __tvm_param__NAME, which is linked in."
)" TENON_MATH_FUNCTIONS(TENON_UNARY_KIND, TENON_BINARY_KIND),
             TENON_MATH_FUNCTIONS(TENON_MATH_SERVICES, TENON_MATH_SERVICES)
                 tenon::importer<tenon::script::read_module>("tvmscript"),
             tenon::emitter<tenon::script::emit_linked_constant>("script.lookup_param@c"),
             tenon::Component{TENON_PRINTER, "tvmscript", &tenon::script::kPrinter},
             tenon::codegen<tenon::script::generate>("tvmscript"));
