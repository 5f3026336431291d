// Turns plain C++ functions and classes into components, and a list of them into a plugin:
//
//   TENON_PLUGIN(R"(name = "acme" ... [pass.tidy] ...)", tenon::pass<tidy>("tidy"));
#pragma once

#include <tenon/allocator.h>
#include <tenon/codegen.h>
#include <tenon/importer.h>
#include <tenon/pass.h>

#include <initializer_list>
#include <mutex>
#include <string_view>
#include <tenon/views.hpp>

namespace tenon {

struct Component {
  std::string_view interface;
  std::string_view name;
  const void* table;
};

namespace detail {

// The shape that most tables share: a node in, a node out.
template <auto Function>
TenonStatus node_to_node(TenonCall* call, TenonNode input, TenonNode* output) {
  return guarded(call, [&] {
    const At at(Node(input).location());
    *output = Function(Node(input)).handle();
  });
}

inline const void* find_table(const TenonHost* kernel, std::string_view interface,
                              std::string_view name, std::initializer_list<Component> components) {
  static std::once_flag once;
  std::call_once(once, [&] { host = kernel; });
  for (const Component& component : components) {
    if (component.interface == interface && component.name == name) return component.table;
  }
  return nullptr;
}

}  // namespace detail

// Node run(Node module)
template <auto Run>
Component pass(std::string_view name) {
  static constexpr TenonPass kTable{sizeof(TenonPass), detail::node_to_node<Run>};
  return {TENON_PASS, name, &kTable};
}

// Node generate(Node module), which gives the artifact.
template <auto Generate>
Component codegen(std::string_view name) {
  static constexpr TenonCodegen kTable{sizeof(TenonCodegen), detail::node_to_node<Generate>};
  return {TENON_CODEGEN, name, &kTable};
}

// Node read(std::string_view path, std::string_view contents)
template <auto Read>
Component importer(std::string_view name) {
  static constexpr TenonImporter kTable{
      sizeof(TenonImporter),
      [](TenonCall* call, TenonStr path, TenonStr contents, TenonNode* module) {
        return guarded(call, [&] {
          const At at({str(from_abi(path)).handle(), 0, 0});
          *module = Read(from_abi(path), from_abi(contents)).handle();
        });
      }};
  return {TENON_IMPORTER, name, &kTable};
}

// A thread-safe class, made from `const TenonMemory& raw`, with `allocate(bytes, alignment)`,
// `release(data)` and `used_bytes()`. An exception from `allocate` counts as no memory.
template <typename Allocator>
Component allocator(std::string_view name) {
  struct Instance {
    Allocator allocator;
    TenonMemory memory{sizeof(TenonMemory), this, allocate, release, used_bytes};

    explicit Instance(const TenonMemory& raw) : allocator(raw) {}
    static Allocator& of(void* self) { return static_cast<Instance*>(self)->allocator; }
    static void release(void* self, void* data) noexcept { of(self).release(data); }
    static uint64_t used_bytes(void* self) noexcept { return of(self).used_bytes(); }
    static void* allocate(void* self, uint64_t bytes, uint64_t alignment) noexcept {
      try {
        return of(self).allocate(bytes, alignment);
      } catch (...) {
        return nullptr;
      }
    }
  };
  static constexpr TenonAllocator kTable{
      sizeof(TenonAllocator),
      [](TenonCall* call, const TenonMemory* raw, const TenonMemory** memory) {
        return guarded(call, [&] { *memory = &(new Instance(*raw))->memory; });
      },
      [](const TenonMemory* memory) { delete static_cast<Instance*>(memory->self); }};
  return {TENON_ALLOCATOR, name, &kTable};
}

// Runs other passes on a module, for instance to try an alternative.
inline Node run_passes(std::initializer_list<std::string_view> names, Node module) {
  Nodes items;
  for (const std::string_view name : names) items.push_back(str(name));
  TenonNode result = 0;
  check(detail::host->run_passes(detail::state.call, make(List::kKind, items).handle(),
                                 module.handle(), &result));
  return Node(result);
}

}  // namespace tenon

// The manifest, then the components that it declares. Use once per library, at file scope.
#define TENON_PLUGIN(manifest, ...)                                                           \
  const void* tenon_plugin_query(const TenonHost* host, TenonStr interface, TenonStr name) {  \
    return tenon::detail::find_table(host, tenon::from_abi(interface), tenon::from_abi(name), \
                                     {__VA_ARGS__});                                          \
  }                                                                                           \
  TENON_MANIFEST(manifest)
