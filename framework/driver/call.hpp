// One use of one component, and the kernel's way into it and back out with a verdict.
#pragma once

#include <tenon/abi.hpp>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tenon/node.hpp>

#include "driver/compilation.hpp"

struct TenonCall {
  using Compilation = tenon::kernel::Compilation;
  using Component = tenon::kernel::Component;
  using Failure = tenon::kernel::Failure;

  // The kernel's own, so that it can use the SDK's C++ layer.
  explicit TenonCall(Compilation& within) : compilation(within) {}

  // Loads the component.
  TenonCall(Compilation& within, const Component& used, const tenon::kernel::Use& use);

  TenonCall(const TenonCall&) = delete;
  TenonCall& operator=(const TenonCall&) = delete;

  // A copy, in which what the plugin's older SDK lacked is null.
  template <typename Table>
  [[nodiscard]] Table table_as() const {
    return tenon::completed(static_cast<const Table*>(table));
  }

  // Calls one of the table's functions, and throws Failure unless all went well.
  template <typename... Params, typename... Args>
  void invoke(TenonStatus (*function)(TenonCall*, Params...), Args&&... args) {
    if (function == nullptr) fault("its table lacks a function that it must have");
    TenonStatus status = TENON_FAULT;
    try {
      status = function(this, std::forward<Args>(args)...);
    } catch (...) {
      note_escaped_exception();
    }
    if (status != TENON_OK || forced != TENON_OK || !errors.empty()) fail_with(status);
  }

  // A handle that the component gave back.
  tenon::Node returned(TenonNode handle) const;

  // Blames the component.
  [[noreturn]] void fault(const std::string& what) const;
  [[noreturn]] void fail_with(TenonStatus status);

  // For the host table. An error is the cause of the failure that the component is about to
  // return; a forced one ends its work whatever it returns.
  void note_error(const std::string& message);
  void force(TenonStatus status, const std::string& message);

  Compilation& compilation;
  const Component* component = nullptr;
  std::string name;
  const void* table = nullptr;
  TenonNode options = 0;
  TenonCall* outermost = this;  // of a service: the call that the kernel made
  std::map<const Component*, std::unique_ptr<TenonCall>> services;
  int nesting = 0;  // of run_passes

  std::string errors;
  TenonStatus forced = TENON_OK;
  std::string inner_error;           // the last failure of a service or of run_passes
  const Component* inner = nullptr;  // that service

 private:
  void note_escaped_exception();
};

namespace tenon::kernel {

const TenonHost* host_table();

// Runs kernel code that uses the SDK's C++ layer, and turns that layer's exceptions into Failure.
void inside(Compilation& compilation, const std::function<void()>& work);

// Runs one pass, and verifies what it returns.
Node run_pass(Compilation& compilation, const Use& step, Node module, int nesting = 0);

}  // namespace tenon::kernel
