#include "tvmscript/read/relax_names.hpp"

#include <algorithm>

#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

// A bias or any other keyword is not Relax's, or is not tenon's.
bool suits_both_convolutions(const Arguments& arguments) {
  return arguments.positional.size() <= 2 &&
         std::all_of(arguments.keywords.begin(), arguments.keywords.end(), [](const Keyword& each) {
           return each.name == "strides" || each.name == "padding";
         });
}

}  // namespace

bool is_printed_graph(std::string_view source) {
  // The imports are in the printer's order, and it writes constants as T.blob.
  size_t at = 0;
  for (const std::string_view part : {"# dialect: v0.18", "import ir as I", "import relax as R",
                                      "import tir as T", "@I.ir_module", "class Module:"}) {
    at = source.find(part, at);
  }
  return at != std::string_view::npos && source.find("R.const") == std::string_view::npos;
}

void check_unlike_relax(const Arguments& arguments, bool is_printed) {
  const std::string_view name = arguments.callee;
  if (name == "R.nn.conv2d" && !is_printed && suits_both_convolutions(arguments)) {
    throw Error(
        "in Relax, R.nn.conv2d takes NCHW and OIHW, which tenon does not compute; run LegalizeOps "
        "in TVM, or write R.nn.conv2d_nhwc for NHWC and OHWI");
  }
  const bool shares_name =
      name == "R.nn.softmax" || name == "R.nn.log_softmax" || name == "R.nn.max_pool2d";
  if (shares_name && arguments.positional.size() > 1) {
    throw Error(arguments.positional[1].where,
                fmt::format("Relax's {} is not tenon's, and this argument means something else in "
                            "each; run LegalizeOps in TVM, or give tenon's arguments by name",
                            name));
  }
}

}  // namespace tenon::tvmscript
