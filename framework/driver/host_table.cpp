// The functions that plugins call. Each checks what it is handed, and lets no exception out.
#include <fmt/core.h>
#include <tenon/pass.h>

#include "driver/call.hpp"
#include "driver/options.hpp"
#include "ir/verifier.hpp"

namespace tenon::kernel {
namespace {

void misuse(TenonCall* call, std::string_view function, std::string_view what) {
  call->force(TENON_FAULT, fmt::format("error: `{}` was given {}", function, what));
}

bool is_known(TenonCall* call, std::string_view function, TenonNode node) {
  if (call->compilation.ir.store.contains(node)) return true;
  misuse(call, function, fmt::format("the unknown handle {}", node));
  return false;
}

// Runs kernel code for a plugin. A failure becomes a status, which the plugin may pass on or drop.
TenonStatus attempt(TenonCall* call, const std::function<void()>& work) noexcept {
  try {
    inside(call->compilation, work);
    return TENON_OK;
  } catch (const Failure& failure) {
    call->outermost->inner_error = failure.what();
    call->outermost->inner = nullptr;
    return failure.status();
  } catch (const std::exception& error) {
    call->force(TENON_FAULT, fmt::format("error: {}", error.what()));
    return TENON_FAULT;
  }
}

// What a sub-pipeline tries is not what the user gets.
bool is_trial(const TenonCall* call) { return call->outermost->nesting != 0; }

const TenonView* view(TenonCall* call, TenonNode node) noexcept {
  const NodeStore& store = call->compilation.ir.store;
  return &store[store.contains(node) || is_known(call, "view", node) ? node : 0];
}

TenonNode make(TenonCall* call, const TenonView* view) noexcept {
  try {
    if (view == nullptr) throw std::invalid_argument("a null pointer");
    const TenonNode node = call->compilation.ir.make(*view);
    if (node != 0 || view->kind == TENON_KIND_None) return node;
    call->force(TENON_BAD_INPUT,
                located(call->compilation.place_of(view->location), "error",
                        fmt::format("this is nested more than {} deep, which is tenon's limit",
                                    NodeStore::kDeepest)));
  } catch (const std::bad_alloc&) {
    call->force(TENON_BAD_INPUT, "error: the program's IR does not fit in memory");
  } catch (const std::exception& error) {
    misuse(call, "make", error.what());
  }
  return 0;
}

int32_t equal(TenonCall* call, TenonNode a, TenonNode b) noexcept {
  return is_known(call, "equal", a) && is_known(call, "equal", b) &&
         call->compilation.ir.equal(a, b);
}

const TenonKindInfo* kind_info(TenonCall* call, TenonKind kind) noexcept {
  const Kinds& kinds = call->compilation.ir.kinds;
  return kind < kinds.size() ? &kinds[kind].abi : nullptr;
}

TenonKind find_kind(TenonCall* call, TenonStr name, int32_t required) noexcept {
  const TenonKind kind = call->compilation.ir.kinds.find(from_abi(name));
  if (kind == TENON_KIND_None && required != 0) {
    attempt(call, [&] {
      fail({}, fmt::format("'{}' needs the kind '{}', which no plugin defines{}", call->name,
                           from_abi(name), call->compilation.registry.where_sought()));
    });
  }
  return kind;
}

TenonNode options(TenonCall* call) noexcept { return call->options; }

void diagnose(TenonCall* call, TenonSeverity severity, TenonLocation where,
              TenonStr message) noexcept {
  const Place place = call->compilation.place_of(where);
  if (severity == TENON_ERROR) return call->note_error(located(place, "error", from_abi(message)));
  const bool is_warning = severity == TENON_WARNING;
  if (!is_warning && is_trial(call)) return;
  call->compilation.context->send(
      is_warning ? TENON_EVENT_WARNING : TENON_EVENT_REMARK, call->name,
      located(place, is_warning ? "warning" : "remark", from_abi(message)));
}

void metric(TenonCall* call, TenonStr name, double value) noexcept {
  if (!is_trial(call))
    call->compilation.context->send(TENON_EVENT_METRIC, std::string(from_abi(name)), {}, value);
}

int32_t progress(TenonCall* call, double done) noexcept {
  Context& context = *call->compilation.context;
  context.send(TENON_EVENT_PROGRESS, call->outermost->name, {}, done);
  if (!context.cancelled) return 0;
  context.heeded = true;
  return 1;
}

TenonStatus acquire(TenonCall* call, TenonStr interface, TenonStr name, int32_t required,
                    TenonService* service) noexcept {
  *service = {};
  return attempt(call, [&] {
    Compilation& compilation = call->compilation;
    Use use = compilation.service(from_abi(interface));
    if (name.length != 0 && use.name != from_abi(name))
      use = {std::string(from_abi(name)), "", {}, {}};
    if (required == 0 && compilation.registry.find(from_abi(interface), use.name) == nullptr)
      return;
    const Component& component = compilation.require(from_abi(interface), use);
    std::unique_ptr<TenonCall>& inner = call->services[&component];
    if (!inner) inner = std::make_unique<TenonCall>(compilation, component, use);
    inner->outermost = call->outermost;
    *service = {inner->table, inner.get()};
  });
}

TenonStatus run_passes(TenonCall* call, TenonNode names, TenonNode module,
                       TenonNode* result) noexcept {
  constexpr int kDeepest = 16;
  if (!is_known(call, "run_passes", names) || !is_known(call, "run_passes", module))
    return TENON_FAULT;
  return attempt(call, [&] {
    Compilation& compilation = call->compilation;
    if (call->outermost->nesting == kDeepest) call->fault("its sub-pipelines nest without end");
    Node current(module);
    try {
      verify_module(compilation.ir.kinds, current);
    } catch (const Error& error) {
      call->fault(fmt::format("it ran passes on invalid IR: {}", error.what()));
    }
    for (const Node name : Node(names)) {
      const std::vector<Step>& steps = compilation.pipeline.steps;
      const auto listed = std::find_if(steps.begin(), steps.end(),
                                       [&](const Step& step) { return step.name == name.text(); });
      const Use step =
          listed != steps.end() ? Use(*listed) : Use{std::string(name.text()), "", {}, {}};
      current = run_pass(compilation, step, current, call->outermost->nesting + 1);
    }
    *result = current.handle();
  });
}

int32_t report(TenonCall* call, TenonNode section) noexcept {
  Compilation& compilation = call->compilation;
  if (!compilation.gathers_report || is_trial(call)) return 0;
  const std::lock_guard lock(compilation.report_mutex);
  if (section != 0 && is_known(call, "report", section))
    compilation.report_sections.push_back(section);
  return 1;
}

TenonStr last_failure(TenonCall* call) noexcept { return to_abi(call->outermost->inner_error); }

TenonNode catalog(TenonCall* call, TenonStr key) noexcept {
  TenonNode infos = 0;
  attempt(call, [&] { infos = catalog_of(call->compilation, from_abi(key)).handle(); });
  return infos;
}

}  // namespace

const TenonHost* host_table() {
  static constexpr TenonHost kTable{
      sizeof(TenonHost), view,       make,     equal,        kind_info,
      find_kind,         options,    diagnose, metric,       progress,
      acquire,           run_passes, report,   last_failure, catalog};
  return &kTable;
}

}  // namespace tenon::kernel
