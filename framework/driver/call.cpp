#include "driver/call.hpp"

#include <fmt/core.h>
#include <tenon/pass.h>

#include "driver/options.hpp"
#include "ir/verifier.hpp"

using tenon::kernel::located;

TenonCall::TenonCall(Compilation& within, const Component& used, const tenon::kernel::Use& use)
    : compilation(within),
      component(&used),
      name(used.interface == TENON_PASS && !use.alias.empty() ? use.alias : used.name),
      table(tenon::kernel::load_table(used, tenon::kernel::host_table())),
      options(tenon::kernel::options_for(within.pipeline, used, use).handle()) {
  const std::lock_guard lock(within.called_mutex);
  within.called.emplace(&used, use.alias);
}

tenon::Node TenonCall::returned(TenonNode handle) const {
  if (!compilation.ir.store.contains(handle)) fault("it returned an unknown handle");
  return tenon::Node(handle);
}

void TenonCall::fault(const std::string& what) const {
  throw Failure(TENON_FAULT, fmt::format("error: a fault in the {}: {}", component->title(), what));
}

void TenonCall::fail_with(TenonStatus status) {
  const bool is_own = !errors.empty() || inner_error.empty();
  std::string message = is_own ? errors : inner_error;
  const Component* culprit = is_own ? component : inner;
  if (forced != TENON_OK) status = forced;
  errors.clear();
  inner_error.clear();
  forced = TENON_OK;
  if (message.empty()) fault(fmt::format("it failed with status {}, and gave no reason", status));
  if (status == TENON_OK || status == TENON_BAD_INPUT) throw Failure(TENON_BAD_INPUT, message);
  if (status == TENON_BAD_USAGE) throw Failure(status, message);
  if (culprit != nullptr) message += fmt::format("\n  this is a fault in the {}", culprit->title());
  throw Failure(TENON_FAULT, message);
}

void TenonCall::note_error(const std::string& message) {
  if (outermost == this) {
    errors.append(errors.empty() ? "" : "\n").append(message);
  } else {
    outermost->inner_error = message;
    outermost->inner = component;
  }
}

void TenonCall::force(TenonStatus status, const std::string& message) {
  if (outermost->forced != TENON_OK) return;
  outermost->forced = status;
  note_error(message);
}

void TenonCall::note_escaped_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    force(TENON_FAULT, fmt::format("error: an exception crossed the ABI: {}", error.what()));
  } catch (...) {
    force(TENON_FAULT, "error: an exception crossed the ABI");
  }
}

namespace tenon::kernel {

void inside(Compilation& compilation, const std::function<void()>& work) {
  static std::once_flag once;
  std::call_once(once, [] { detail::host = host_table(); });
  TenonCall call(compilation);
  const Within within(&call);
  try {
    work();
  } catch (const Error& error) {
    fail(compilation.place_of(error.where()), error.what());
  } catch (const Reported& reported) {
    throw Failure(call.forced != TENON_OK ? call.forced : reported.status,
                  call.errors + call.inner_error);
  }
}

Node run_pass(Compilation& compilation, const Use& step, Node module, int nesting) {
  TenonCall call(compilation, compilation.require(TENON_PASS, step), step);
  call.nesting = nesting;
  TenonNode handle = 0;
  call.invoke(call.table_as<TenonPass>().run, module.handle(), &handle);
  const Node result = call.returned(handle);
  try {
    if (result != module) verify_module(compilation.ir.kinds, result);
  } catch (const Error& error) {
    call.fault("it returned invalid IR\n  " +
               located(compilation.place_of(error.where()), "note", error.what()));
  }
  return result;
}

}  // namespace tenon::kernel
