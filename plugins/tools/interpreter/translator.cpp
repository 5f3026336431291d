#include "interpreter/translator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::interpreter {

const Routine& Library::routine_of(Node function) {
  const auto [entry, is_new] = routines_.try_emplace(function);
  Routine& routine = entry->second;
  if (is_new) Translator(*this, routine).translate_function(function);
  return routine;
}

Nodes bound_by_params(Node function) {
  Nodes variables;
  const auto note = [&](Node node) {
    if (node.is<Var>() && std::count(variables.begin(), variables.end(), node) == 0)
      variables.push_back(node);
  };
  for (const Node param : function[0]) {
    visit(param, note);
    visit(param.type(), note);
  }
  return variables;
}

Nodes tensors_in(Node type) {
  if (!type.is<TupleType>()) return {type};
  Nodes tensors;
  for (const Node item : type) {
    for (const Node tensor : tensors_in(item)) tensors.push_back(tensor);
  }
  return tensors;
}

uint32_t width_of(Node type) {
  return type.is<DataType>() ? type.dtype().lanes : tensors_in(type).size();
}

void Translator::translate_function(Node function) {
  const At at(location_ = function.location());
  function_ = function;
  for (const Node variable : bound_by_params(function))
    variables_[variable] = reserve(width_of(variable.type()));
  if (const Graph graph{function}) graph_results_ = reserve(results_of(graph).size());
  for (const Node param : function[0]) {
    if (const Buffer buffer{param}) declare(buffer);
  }
  statement(function.is<Func>() ? gpu::gather_kernels(Func(function)).body() : function[1]);
  leave({});
}

Slot Translator::reserve(uint32_t width) {
  routine_.cells.resize(routine_.cells.size() + width);
  return routine_.cells.size() - width;
}

Slot Translator::constant(Cell value) {
  routine_.cells.push_back(value);
  return routine_.cells.size() - 1;
}

size_t Translator::emit(Action action) {
  routine_.code.push_back({std::move(action), location_});
  return routine_.code.size() - 1;
}

void Translator::copy(Slot to, Slot from, uint32_t width) {
  emit([=](Thread& thread) { std::copy_n(thread.cells + from, width, thread.cells + to); });
}

size_t Translator::jump_unless(Slot condition) {
  const Slot target = reserve();
  emit([=](Thread& thread) {
    if (thread.integer(condition) == 0) thread.next = thread.integer(target);
  });
  return target;
}

void Translator::land(size_t jump) { routine_.cells[jump].integer = std::ssize(routine_.code); }

void Translator::jump_back(size_t target) {
  emit([=](Thread& thread) { thread.next = target; });
}

void Translator::refuse(Node node) {
  const std::string what = node.is<CallExtern>()
                               ? fmt::format("the C function '{}'", node[0].text())
                               : fmt::format("a '{}'", node.kind_name());
  throw Error(fmt::format("the interpreter cannot run {}", what));
}

}  // namespace tenon::interpreter
