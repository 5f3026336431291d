// Some of tenon's operators are spelled as Relax's are, but take another layout or other arguments.
#pragma once

#include <string_view>

#include "tvmscript/read/arguments.hpp"

namespace tenon::tvmscript {

// Whether the text has the form in which tenon prints a graph.
bool is_printed_graph(std::string_view source);

// Refuses a call that Relax would accept too, and give another meaning.
void check_unlike_relax(const Arguments& arguments, bool is_printed);

}  // namespace tenon::tvmscript
