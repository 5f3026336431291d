#include <tenon/draft/outputs.hpp>

#include <tenon/sdk.hpp>

#include "tvmscript/math.hpp"
#include "tvmscript/print/printer.hpp"
#include "tvmscript/read/reader.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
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

}  // namespace
}  // namespace tenon::tvmscript

using namespace tenon;
TENON_COMPONENTS(importer<tvmscript::read_module>("tvmscript"),
                 printer<tvmscript::print>("tvmscript"), codegen<tvmscript::generate>("tvmscript"),
                 expander<tvmscript::expand_math>("math.*"),
                 evaluator<tvmscript::evaluate_math>("math.*"),
                 emitter<tvmscript::emit_math>("math.*@c"),
                 emitter<tvmscript::emit_linked_constant>("script.lookup_param@c"));
