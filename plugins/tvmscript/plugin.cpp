#include <tenon/printer.h>

#include <tenon/sdk.hpp>

#include "tvmscript/print/printer.hpp"
#include "tvmscript/read/reader.hpp"

namespace tenon::script {
namespace {

Node print(Node module) { return str(print_module(module, option("print_as").text() == "v0.26")); }

Node generate(Node module) {
  return map({{"files", map({{"module.py", print(module)}})}, {"module", str("module.py")}});
}

constexpr TenonPrinter kPrinter{sizeof(TenonPrinter), detail::node_to_node<print>};

}  // namespace
}  // namespace tenon::script

TENON_PLUGIN(R"(
name = "tvmscript"
version = "0.1.0"
help = "Reads and prints TVMScript, the text form of the IR."

[importer.tvmscript]
help = "Parses TVMScript without running it."
extensions = [".py"]
pipeline = "host"
options.dialect = { type = "string", default = "detect", choices = ["detect", "v0.10", "v0.18", "v0.26"], help = "The TVM version whose meaning counts where a spelling changed." }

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
)",
             tenon::importer<tenon::script::read_module>("tvmscript"),
             tenon::Component{TENON_PRINTER, "tvmscript", &tenon::script::kPrinter},
             tenon::codegen<tenon::script::generate>("tvmscript"));
