// Calls of funcs, from funcs, from graphs and from outside.
#include <algorithm>
#include <cstring>

#include "interpreter/translator.hpp"

namespace tenon::interpreter {

// The caller works out the value of every variable that the callee's parameters bind. For a graph,
// the arguments past its parameters say where its results go.
Slot Translator::call(Node callee, const std::vector<Argument>& arguments, Node type) {
  // In a recursive call, the callee's variables are also the caller's.
  auto own_variables = std::exchange(variables_, {});
  computed_.clear();
  const Node params = callee[0];
  for (size_t index = 0; index < params.size(); ++index) {
    if (params[index].is<Var>()) variables_[params[index]] = arguments[index].value;
  }
  if (!function_) variables_.insert(own_variables.begin(), own_variables.end());  // the extents
  for (size_t index = 0; index < params.size(); ++index) {
    const Buffer buffer(params[index]);
    if (buffer && arguments[index].view) bind_symbols(buffer, *arguments[index].view);
    if (!buffer || arguments[index].view) continue;
    variables_.emplace(buffer.data(), arguments[index].value);
    if (buffer.elem_offset().is<Var>()) variables_.emplace(buffer.elem_offset(), constant({0}));
  }
  for (size_t index = 0; index < params.size(); ++index) {
    if (params[index].is<Buffer>() && arguments[index].view)
      check_layout(Buffer(params[index]), *arguments[index].view);
  }
  Slots sources;
  for (const Node variable : bound_by_params(callee)) {
    for (uint32_t lane = 0; lane < width_of(variable.type()); ++lane)
      sources.push_back(value(variable) + lane);
  }
  for (size_t index = params.size(); index < arguments.size(); ++index)
    sources.push_back(arguments[index].value);
  variables_ = std::move(own_variables);
  computed_.clear();

  const Slot result = reserve(std::max(width_of(type), width_of(callee.type())));
  emit([sources, result, routine = &library_.routine_of(callee)](Thread& thread) {
    const Cell* const caller = thread.cells;
    thread.enter(*routine, result);
    for (size_t index = 0; index < sources.size(); ++index)
      thread.cells[index] = caller[sources[index]];
  });
  return result;
}

Slot Translator::call(Call node) {
  std::vector<Argument> arguments;
  for (const Node argument : node.args()) {
    if (const Buffer buffer{argument}) {
      arguments.push_back(
          {address(buffer, Nodes(buffer.shape().size(), integer(0)), false), views_.at(buffer)});
    } else {
      arguments.push_back({value(argument), std::nullopt});
    }
  }
  return call(find_function(library_.module(), node.callee().text()), arguments, node.type());
}

Slot Translator::allocate_results(Node type, Node owner) {
  const Slot results = reserve(width_of(type));
  Slot next = results;
  for (const Node tensor : tensors_in(type)) {
    emit([owner, to = next++,
          bytes = count_bytes(values(tensor[0].operands()), tensor.dtype())](Thread& thread) {
      thread.integer(to) = thread.own(thread.memory.allocate(owner, thread.integer(bytes)));
    });
  }
  return results;
}

Slot Translator::call_tir(CallTir node) {
  std::vector<Argument> arguments;
  for (const Node tensor : node.args()) {
    const Slot data = value(tensor);
    arguments.push_back({data, compact_view(data, shape_of(tensor))});
  }
  const Slot results = allocate_results(node.type(), naming_ ? naming_ : node.callee());
  Slot next = results;
  for (const Node tensor : tensors_in(node.type())) {
    arguments.push_back({next, compact_view(next, tensor[0])});
    ++next;
  }
  for (const Node scalar : node.scalars()) arguments.push_back({value(scalar), std::nullopt});
  call(find_function(library_.module(), node.callee().text()), arguments, {});
  return results;
}

void Translator::return_tensors(Node result) {
  const Slot tensors = value(result);
  const size_t count =
      std::min<size_t>(width_of(result.type()), results_of(Graph(function_)).size());
  emit([tensors, count, targets = graph_results_](Thread& thread) {
    for (size_t index = 0; index < count; ++index) {
      const Pointer to = thread.integer(targets + index);
      const int64_t bytes = std::ssize(thread.memory.rest(to));
      std::memcpy(thread.memory.write(to, bytes),
                  thread.memory.read(thread.integer(tensors + index), bytes), bytes);
    }
  });
}

void Translator::translate_launcher(Node entry) {
  const At at(location_ = entry.location());
  const Nodes tensors = tensors_of(entry);
  const Slot pointers = reserve(tensors.size());
  for (const Node symbol : symbols_of(tensors)) variables_[symbol] = reserve();
  std::vector<Argument> arguments;
  for (const Node tensor : tensors) {
    const Slot data = pointers + arguments.size();
    if (tensor.is<Buffer>()) {
      arguments.push_back({data, compact_view(data, shape_of(tensor))});
    } else if (tensor.type().is<DataType>()) {
      const Buffer scalar = buffer(tensor.text(), list(), tensor.dtype());
      views_[scalar] = compact_view(data, list());
      arguments.push_back({value(tenon::load(scalar, {})), std::nullopt});
    } else {
      arguments.push_back({data, std::nullopt});
    }
  }
  call(entry, arguments, {});
  leave({});
}

}  // namespace tenon::interpreter
