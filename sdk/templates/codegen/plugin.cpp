// Lists the functions of a module in functions.txt.
#include <string>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

Node list_functions(Node module) {
  std::string text;
  for (const Node function : module) text.append(function.text()).append("\n");
  return map({{"files", map({{"functions.txt", str(text)}})}});
}

}  // namespace

TENON_PLUGIN(R"(
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one codegen.'

[codegen.PLUGIN_NAME]
help = 'Lists the functions of a module in functions.txt.'
provides = ['supplement']  # so the target's own generator runs too
)",
             codegen<list_functions>("PLUGIN_NAME"));
