// Buffers and allocations.
#include <fmt/core.h>

#include <algorithm>

#include "tvmscript/print/printer.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {

// Whether its pointer is just what the reader makes when there is no `data=`.
bool Printer::owns_data(Buffer buffer) const {
  const PointerType type(buffer.data().type());
  return is_new(buffer.data()) && type.element() == buffer.type() && !type.scope().text().empty();
}

Texts Printer::buffer_arguments(Buffer buffer, bool with_own_data, std::string_view usual_scope) {
  Texts arguments{shape(buffer.shape()), type_argument(buffer.type())};
  if (!with_own_data) arguments.push_back("data=" + entity(buffer.data()));
  if (buffer.strides()) arguments.push_back("strides=" + shape(buffer.strides()));
  if (buffer.elem_offset()) arguments.push_back("elem_offset=" + text(buffer.elem_offset()));
  const Node scope = buffer.data().type().attr("scope");
  if (scope && (scope.text() != "global" || usual_scope != "global"))
    arguments.push_back("scope=" + text(scope));
  add_attributes(buffer, arguments);
  return arguments;
}

std::string Printer::name_buffer(Buffer buffer) {
  std::string name = names_.name(buffer);
  if (names_.find(buffer.data()) == nullptr) names_.alias(buffer.data(), name + ".data");
  return name;
}

bool Printer::allocate(Node statement) {
  const Node data = statement[0];
  const PointerType type(data.type());
  if (!is_new(data, {"label"}) || !type.element() || type.element().dtype().is_void() ||
      type.scope().text().empty()) {
    return false;
  }
  const Node blob = AllocateConst(statement).contents();
  if (blob && (!is_plain(blob) || !is_plain(blob.type()) || blob.type()[1] != type.element()))
    return false;
  if (is_for_v26_ && !blob) {
    const std::string written =
        call("T.alloc_buffer",
             {shape(statement[1]), type_argument(type.element()), "scope=" + text(type.scope())});
    const std::string name = names_.unique(data.text());
    names_.alias(data, name + ".data");
    line(name + " = " + written);
    return true;
  }
  Texts arguments;
  if (blob) {
    arguments = {blob_data(blob), type_argument(type.element()), text(blob.type()[0])};
    if (type.scope().text() != "global") arguments.push_back("scope=" + text(type.scope()));
  } else {
    arguments = {text(statement[1]), type_argument(type.element()), text(type.scope())};
  }
  if (const Node label = data.attr("label")) arguments.push_back("label=" + text(label));
  add_attributes(statement, arguments);
  if (!is_new(data, {"label"})) return false;
  line(names_.name(data) + " = " + call(blob ? "T.allocate_const" : "T.allocate", arguments));
  return true;
}

bool Printer::is_buffer_pair(Node allocation, Node declaration) const {
  if (!allocation.is<Allocate>() || !declaration.is<DeclBuffer>()) return false;
  const Buffer buffer(declaration[0]);
  return is_plain(allocation, {"annotations"}) && fits_view(declaration) &&
         buffer.data() == allocation[0] && owns_data(buffer) && !buffer.strides() &&
         !buffer.elem_offset() && is_plain(buffer, {"label", "offset"}) &&
         equal(buffer.shape(), allocation[1]) &&
         !refers_to(allocation.attr("annotations"), {buffer.data()});
}

// An allocation and its one view, on one line.
bool Printer::allocate_buffer(Node allocation, Node declaration, Place place) {
  const Node annotations = allocation.attr("annotations");
  if (!is_buffer_pair(allocation, declaration) || (annotations && place != Place::kDeclarations))
    return false;
  const Buffer buffer(declaration[0]);
  Texts arguments = buffer_arguments(buffer, true);
  if (annotations) arguments.push_back("annotations=" + text(annotations));
  const bool is_owned = place == Place::kDeclarations || place == Place::kFunction;
  std::string_view callee = is_owned || is_for_v26_ ? "T.alloc_buffer" : "T.decl_buffer";
  if (is_for_v26_ && is_owned) callee = "T.sblock_alloc_buffer";
  line(name_buffer(buffer) + " = " + call(callee, arguments));
  return true;
}

bool Printer::fits_view(Node statement) const {
  return is_plain(statement) && names_.find(statement[0]) == nullptr && !has_payload(statement[0]);
}

bool Printer::view(Node statement) {
  if (!fits_view(statement)) return false;
  const Buffer buffer(statement[0]);
  Texts arguments;
  if (const MatchBuffer match{statement}) {
    // A window's scope is its parent's unless it says otherwise.
    const Node parent = Buffer(match.source()[0]).data().type().attr("scope");
    const std::string source = region(Region(match.source()));
    const bool is_own = owns_data(buffer) && is_plain(buffer, {"label", "offset"}) &&
                        !refers_to(list(buffer.operands(1)), {buffer.data()});
    arguments = buffer_arguments(buffer, is_own, parent ? parent.text() : "global");
    arguments.insert(arguments.begin(), source);
  } else {
    arguments = buffer_arguments(buffer, false);
  }
  const std::string written =
      call(statement.is<MatchBuffer>() ? "T.match_buffer" : "T.decl_buffer", arguments);
  line(name_buffer(buffer) + " = " + written);
  return true;
}

}  // namespace tenon::tvmscript
