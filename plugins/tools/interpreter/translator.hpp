// Translates functions into routines. Whatever cannot be run is refused here, before anything runs.
#pragma once

#include <functional>
#include <tenon/sdk.hpp>
#include <unordered_map>

#include "interpreter/machine.hpp"

namespace tenon::interpreter {

// A buffer at run time. Strides and the offset count elements.
struct View {
  Slot data = 0;
  Slot offset = 0;
  Slots shape;
  Slots strides;
};

// The routines of a module, each translated when it is first called.
class Library {
 public:
  explicit Library(Node module) : module_(module) {}

  [[nodiscard]] Node module() const { return module_; }
  const Routine& routine_of(Node function);

 private:
  Node module_;
  std::unordered_map<Node, Routine> routines_;
};

// The variables that a function's parameters bind, in the order of its first cells.
Nodes bound_by_params(Node function);

// The cells that a value of this type takes: its lanes, or a pointer for each tensor.
uint32_t width_of(Node type);

class Translator {
 public:
  Translator(Library& library, Routine& routine) : library_(library), routine_(routine) {}

  void translate_function(Node function);

  // A routine that runs the entry. Its first cells are a pointer per tensor, then the extents.
  void translate_launcher(Node entry);

 private:
  using Action = std::function<void(Thread&)>;

  // translator.cpp
  Slot reserve(uint32_t width = 1);
  Slot constant(Cell value);
  size_t emit(Action action);
  void copy(Slot to, Slot from, uint32_t width = 1);
  size_t jump_unless(Slot condition);  // to where `land` is called with the result
  void land(size_t jump);
  void jump_back(size_t target);
  [[noreturn]] static void refuse(Node node);

  // statements.cpp
  void statement(Node node);
  void scoped(Node statements, const std::function<void()>& translate_body);
  void allocate(Allocate allocation);
  void loop(For loop);
  void branch(If branch);
  void block(Block block);
  void leave(Node result);

  // expressions.cpp
  Slot value(Node node);
  Slots values(const Nodes& nodes);
  Slot compute(Node node);
  Slot choose(Slot condition, uint32_t width, const std::function<Slot()>& then,
              const std::function<Slot()>& otherwise);
  Slot vector(Node node);
  Slot reinterpret(Node node);

  // arithmetic.cpp
  std::optional<Slot> arithmetic(Node node);

  // buffers.cpp
  Slot count_bytes(const Slots& shape, DType element);
  View compact_view(Slot data, Node shape);
  void declare(Buffer buffer);
  View window(Region region);
  void bind_symbols(Buffer target, const View& source);
  void check_shape(Buffer target, const View& source);
  void check_layout(Buffer param, const View& source);
  void match(MatchBuffer statement);
  Slot address(Node buffer, const Nodes& indices, bool is_checked);
  Slot load(Load load);
  void store(Store store);

  // scalar_access.cpp
  Slot access(Node node);  // a load or a store

  // calls.cpp
  struct Argument {
    Slot value = 0;
    std::optional<View> view;
  };
  Slot call(Node callee, const std::vector<Argument>& arguments, Node type);
  Slot call(Call node);
  Slot call_tir(CallTir node);
  Slot allocate_results(Node type, Node owner);
  void return_tensors(Node result);

  // threads.cpp
  void launch(Node node);
  void barrier(StorageSync node);
  void require_alignment(Slot pointer, int64_t alignment, Node what = {});
  void use_banks(Node access, Slot pointers);
  Slot exchange(Node node);
  std::optional<Slot> thread_primitive(Node node);

  // plugin_kinds.cpp
  Slot foreign(Node node);
  Slot read_state(Node node);
  Slot write_state(Node node);
  Slot evaluate_foreign(Node node);

  Library& library_;
  Routine& routine_;
  Node function_;
  Substitution states_;     // the initial contents of the variables bound to a `state.read`
  Node naming_;             // the variable whose value is being translated
  Slot graph_results_ = 0;  // where a graph's caller wants them
  TenonLocation location_{};
  std::unordered_map<Node, Slot> variables_;  // and literals
  std::unordered_map<Node, View> views_;
  std::unordered_map<Node, Slot> computed_;  // in this statement; expansions share subtrees
};

// The tensor types in a type, in order.
Nodes tensors_in(Node type);

}  // namespace tenon::interpreter
