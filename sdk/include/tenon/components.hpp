// Turns plain C++ functions and classes into components, and a list of them into a plugin:
//
//   TENON_PLUGIN(R"(name = "acme" ... [pass.tidy] ...)", tenon::pass<tidy>("tidy"));
//
// Where the build embeds a manifest.toml: TENON_COMPONENTS(tenon::pass<tidy>("tidy")).
#pragma once

#include <tenon/allocator.h>
#include <tenon/codegen.h>
#include <tenon/importer.h>
#include <tenon/pass.h>

#include <initializer_list>
#include <mutex>
#include <span>
#include <string_view>
#include <tenon/abi.hpp>
#include <tenon/views.hpp>

namespace tenon {

struct Component {
  std::string_view interface;
  std::string_view name;  // a `*` stands for any text, so "acme.*" serves all of the manifest's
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

inline bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.starts_with(pattern.substr(0, star)) &&
         name.substr(star).ends_with(pattern.substr(star + 1));
}

inline const void* find_table(const TenonHost* kernel, std::string_view interface,
                              std::string_view name, std::span<const Component> components) {
  static std::once_flag once;
  std::call_once(once, [&] { host = kernel; });
  for (const Component& component : components) {
    if (component.interface == interface && matches(component.name, name)) return component.table;
  }
  return nullptr;
}

template <typename Allocator, typename... Args>
void* try_allocate(void* self, Args... args) noexcept {
  try {
    return static_cast<Allocator*>(self)->allocate(args...);
  } catch (...) {
    return nullptr;
  }
}

template <typename Allocator>
void describe_memory(TenonMemory& memory, Allocator& allocator) {
  static constexpr auto kOf = [](void* self) -> Allocator& {
    return *static_cast<Allocator*>(self);
  };
  memory.size = sizeof(memory);
  memory.self = &allocator;
  memory.allocate = try_allocate<Allocator, uint64_t, uint64_t>;
  memory.release = [](void* self, void* data) noexcept { kOf(self).release(data); };
  memory.used_bytes = [](void* self) noexcept -> uint64_t { return kOf(self).used_bytes(); };
  if constexpr (requires { allocator.clear(); })
    memory.clear = [](void* self) noexcept { kOf(self).clear(); };
  if constexpr (requires { allocator.allows_scope(""); }) {
    memory.allows_scope = [](void* self, TenonStr scope) noexcept -> int32_t {
      return kOf(self).allows_scope(from_abi(scope));
    };
  }
  if constexpr (requires { allocator.free_view(nullptr); }) {
    memory.free_view = [](void* self, void* view) noexcept { kOf(self).free_view(view); };
    memory.create_view = [](void* self, void* data, const int64_t* shape, int32_t ndim,
                            uint32_t dtype, TenonStr scope) noexcept -> void* {
      return kOf(self).create_view(data, std::span(shape, ndim), DType::unpack(dtype),
                                   from_abi(scope));
    };
  }
  if constexpr (requires { allocator.usage(); }) {
    static constexpr TenonStreamMemory kStreams{
        sizeof(TenonStreamMemory),
        try_allocate<Allocator, uint64_t, uint64_t, uint32_t, TenonStream>,
        [](void* self, void* data, TenonStream stream) noexcept -> TenonStatus {
          return kOf(self).release(data, stream) ? TENON_OK : TENON_BAD_USAGE;
        },
        [](void* self, const void* data) noexcept -> int64_t { return kOf(self).size_of(data); },
        [](void* self, TenonUsage* usage) noexcept { fill_in(usage, kOf(self).usage()); }};
    memory.streams = &kStreams;
  }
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
// It may also have `clear()`, `allows_scope(std::string_view)`, the pair `create_view(data, shape,
// dtype, scope)` and `free_view(view)`, and the four functions of TenonStreamMemory, where
// `release` gives a bool and `usage()` gives the figures.
template <typename Allocator>
Component allocator(std::string_view name) {
  struct Instance : TenonMemory {
    Allocator allocator;

    explicit Instance(const TenonMemory& raw) : TenonMemory(), allocator(raw) {
      detail::describe_memory(*this, allocator);
    }
  };
  static constexpr TenonAllocator kTable{
      sizeof(TenonAllocator),
      [](TenonCall* call, const TenonMemory* raw, const TenonMemory** memory) {
        return guarded(call, [&] { *memory = new Instance(*raw); });
      },
      [](const TenonMemory* memory) { delete static_cast<const Instance*>(memory); }};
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

// The components that the manifest declares. Use once per library, at file scope.
#define TENON_COMPONENTS(...)                                                                 \
  const void* tenon_plugin_query(const TenonHost* host, TenonStr interface, TenonStr name) {  \
    const std::initializer_list<tenon::Component> components{__VA_ARGS__};                    \
    return tenon::detail::find_table(host, tenon::from_abi(interface), tenon::from_abi(name), \
                                     components);                                             \
  }                                                                                           \
  static_assert(true, "the caller writes the semicolon")

// The manifest as text, then its components.
#define TENON_PLUGIN(manifest, ...) \
  TENON_COMPONENTS(__VA_ARGS__);    \
  TENON_MANIFEST(manifest)
