// One use of one component, and the kernel's way into it and back out with a verdict.
#pragma once

#include <tenon/abi.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tenon/node.hpp>

#include "driver/call_handle.hpp"
#include "driver/compilation.hpp"

namespace tenon::kernel {

struct ComponentCall {
  // The kernel's own, so that it can use the SDK's C++ layer.
  explicit ComponentCall(Compilation& within) : compilation(within) {}

  // Loads the component, and checks that its table is whole.
  ComponentCall(Compilation& within, const Component& used, const Use& use);

  // A copy, in which what the plugin's older SDK lacked is null.
  template <typename Table>
  [[nodiscard]] Table table_as() const {
    return completed(static_cast<const Table*>(table));
  }

  // Calls one of the table's functions, and throws Failure unless all went well.
  template <typename... Params, typename... Args>
  void invoke(TenonStatus (*function)(TenonCall*, Params...), const Args&... args) {
    const auto work = [&] { return function(handle.get(), args...); };
    judge(std::cref(work));
  }

  // A handle that the component gave back; the second must be a `str`.
  [[nodiscard]] Node returned(TenonNode node) const;
  [[nodiscard]] Node returned_text(TenonNode node) const;

  // Blames the component.
  [[noreturn]] void fault(const std::string& what) const;

  // For the host table. An error is the cause of the failure that the component is about to
  // return. A forced failure ends its work whatever it returns.
  void note_error(const std::string& message);
  void force(TenonStatus status, const std::string& message);

  // The call of a component that this one acquires. It is made once, and lives as long as this.
  ComponentCall& service(const Component& used, const Use& use);

  // Runs kernel code for the component. A failure becomes a status, which it may pass on or drop.
  TenonStatus attempt(const std::function<void()>& work) noexcept;

  // Makes a service's fault, which `attempt` has just met, one that the component cannot drop.
  void keep_fault();

  // Each forces a fault, and is false, unless the argument is sound.
  bool accepts(std::string_view function, TenonNode node);
  bool accepts(std::string_view function, TenonStr text);
  bool accepts(std::string_view function, const void* pointer);
  void misuse(std::string_view function, std::string_view what_it_was_given);

  CallHandle handle{*this};
  Compilation& compilation;
  const Component* component = nullptr;
  std::string name;
  const void* table = nullptr;
  const void* checked_table = nullptr;  // for whoever acquires it, if the interface is the SDK's
  TenonNode options = 0;
  int nesting = 0;  // of run_passes

  // These matter for a service.
  ComponentCall* caller = nullptr;
  ComponentCall* outermost = this;  // the call that the kernel made

  std::string last_failure;  // of an outermost call: what TenonHost::last_failure gives

 private:
  friend void inside(Compilation& compilation, const std::function<void()>& work);

  // The call whose verdict covers this one. That is its caller's for a service that the kernel
  // has not entered: one without a checked table, or one whose result its caller finds wrong.
  ComponentCall& judged();

  void judge(const std::function<TenonStatus()>& work);
  [[nodiscard]] std::string blamed(const std::string& message) const;
  [[nodiscard]] std::string unchecked_services() const;

  std::map<const Component*, std::unique_ptr<ComponentCall>> services_;
  uint32_t depth_ = 0;  // how many callers there are
  bool is_entered_ = false;
  std::string errors_;
  std::optional<Failure> forced_;
  std::string inner_error_;               // why a service, or the kernel, failed for it
  const ComponentCall* inner_ = nullptr;  // that service, if it shares this verdict
};

// For a handle that is not alive: forces a fault on whoever is at work on this thread, and gives a
// call that is safe to use in its place.
ComponentCall& stand_in_for(const TenonCall* handle, std::string_view function);

inline ComponentCall& call_of(const TenonCall* handle, std::string_view function) {
  ComponentCall* const call = CallHandle::find(handle);
  return call != nullptr ? *call : stand_in_for(handle, function);
}

const TenonHost* host_table();

// Runs kernel code that uses the SDK's C++ layer, and turns that layer's exceptions into Failure.
void inside(Compilation& compilation, const std::function<void()>& work);

// What a pass made of a module, once it is verified.
Node checked_module(const ComponentCall& pass, Node module, TenonNode result);

// Runs one pass, and verifies what it returns.
Node run_pass(Compilation& compilation, const Use& step, Node module, int nesting = 0);

}  // namespace tenon::kernel
