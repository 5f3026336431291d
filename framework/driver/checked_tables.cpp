#include "driver/checked_tables.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>
#include <tenon/device.h>
#include <tenon/draft/collectives.h>
#include <tenon/draft/cpu_probe.h>
#include <tenon/importer.h>
#include <tenon/kind_services.h>
#include <tenon/packer.h>
#include <tenon/pass.h>
#include <tenon/printer.h>
#include <tenon/reporter.h>

#include <algorithm>
#include <cstring>
#include <forward_list>
#include <mutex>
#include <tenon/views.hpp>

#include "driver/artifact.hpp"
#include "ir/verifier.hpp"

namespace tenon::kernel {
namespace {

// The checks of results. Each takes the service's call, and then the function's own arguments.

constexpr auto kAnyResult = [](const ComponentCall& /*call*/, auto... /*arguments*/) {};

void check_pass(const ComponentCall& call, TenonNode module, TenonNode* result) {
  checked_module(call, Node(module), *result);
}

void check_import(const ComponentCall& call, TenonStr /*path*/, TenonStr /*contents*/,
                  TenonNode* module) {
  if (!call.returned(*module).is<Module>()) call.fault("it returned no module");
}

void check_artifact(const ComponentCall& call, TenonNode /*input*/, TenonNode* artifact) {
  checked_artifact(call, *artifact);
}

void check_text(const ComponentCall& call, TenonNode /*input*/, TenonNode* text) {
  static_cast<void>(call.returned_text(*text));
}

void check_expansion(const ComponentCall& call, TenonNode node, TenonNode* result) {
  const Node expansion = call.returned(*result);
  try {
    if (expansion) verify_expansion(call.compilation.ir.kinds, Node(node), expansion);
  } catch (const Error& error) {
    call.fault(fmt::format("it returned invalid IR: {}", error.what()));
  }
}

void check_emitted(const ComponentCall& call, TenonNode /*node*/, TenonNode /*operands*/,
                   TenonNode* code, TenonNode* declarations) {
  if (*code != 0) static_cast<void>(call.returned_text(*code));
  const Node texts = call.returned(*declarations);
  const auto is_text = [](Node text) { return text.is<Str>(); };
  if (texts && (!texts.is<List>() || !std::all_of(texts.begin(), texts.end(), is_text)))
    call.fault("its declarations are not a `list` of `str`");
}

void check_parsed(const ComponentCall& call, TenonStr /*spelling*/, TenonNode /*arguments*/,
                  TenonNode* node) {
  if (!call.returned(*node)) call.fault("it returned no node");
}

void check_printed_call(const ComponentCall& call, TenonNode /*node*/, TenonNode* arguments) {
  if (!call.returned(*arguments).is<List>()) call.fault("it returned no `list` of arguments");
}

void check_job(const ComponentCall& call, int64_t ranks, TenonJob* job) {
  if (job->rank_count < ranks || job->first_local < 0 || job->local_count < 0 ||
      job->local_count > job->rank_count - job->first_local)
    call.fault(fmt::format("its job has fewer than {} ranks, or local ones outside it", ranks));
}

// Whether the caller kept its side. A device's memory, and an array with a count, may be null.
template <typename Argument>
bool is_sound_argument(ComponentCall& caller, std::string_view service, Argument argument) {
  using Target = std::remove_pointer_t<Argument>;
  constexpr bool kIsResult =
      std::is_pointer_v<Argument> && !std::is_const_v<Target> && !std::is_void_v<Target>;
  constexpr bool kIsStruct =
      requires { argument->size; } && !std::is_same_v<Target, const TenonMemory>;
  if constexpr (kIsResult || kIsStruct || std::is_same_v<Argument, TenonNode> ||
                std::is_same_v<Argument, TenonStr>) {
    return caller.accepts(service, argument);
  }
  return true;
}

// Stands in the place of one function of a table.
template <typename Table, auto Function, auto Check, typename... Params>
TenonStatus checked_function(TenonCall* handle, Params... arguments) noexcept {
  ComponentCall& service = call_of(handle, "a service");
  if (service.handle.get() != handle) return TENON_FAULT;
  const Table handed_out = completed(static_cast<const Table*>(service.checked_table));
  if (service.caller == nullptr ||
      handed_out.*Function != checked_function<Table, Function, Check, Params...>) {
    ComponentCall& user = service.caller != nullptr ? *service.caller : service;
    user.misuse("a service", "a call that `acquire` did not give with its table");
    return TENON_FAULT;
  }
  ComponentCall& caller = *service.caller;
  if (!(is_sound_argument(caller, service.name, arguments) && ...)) return TENON_FAULT;
  const TenonStatus status = caller.attempt([&] {
    service.invoke(service.table_as<Table>().*Function, arguments...);
    Check(service, arguments...);
  });
  if (status == TENON_FAULT) caller.keep_fault();
  return status;
}

// Turns a copy of a component's table into the checked one, a function at a time.
template <typename Table>
class CheckedTable {
 public:
  explicit CheckedTable(const ComponentCall& call) : call_(call), table_(call.table_as<Table>()) {
    table_.size = sizeof(Table);
  }

  // One that takes no call, and so stays as it is.
  template <auto Function>
  CheckedTable& plain(std::string_view name) {
    if (table_.*Function == nullptr)
      call_.fault(fmt::format("its table lacks `{}`: that is null, or past the `size`", name));
    return *this;
  }

  template <auto Function, auto Check = kAnyResult>
  CheckedTable& optional() {
    if (table_.*Function != nullptr) table_.*Function = checked_function<Table, Function, Check>;
    return *this;
  }

  template <auto Function, auto Check = kAnyResult>
  CheckedTable& required(std::string_view name) {
    return plain<Function>(name).template optional<Function, Check>();
  }

  // Equal tables are kept once, and for good.
  [[nodiscard]] const void* kept() const {
    static std::mutex mutex;
    static auto* const kTables = new std::forward_list<Table>();
    const std::lock_guard lock(mutex);
    for (const Table& table : *kTables) {
      if (std::memcmp(&table, &table_, sizeof(Table)) == 0) return &table;
    }
    return &kTables->emplace_front(table_);
  }

 private:
  const ComponentCall& call_;
  Table table_;
};

// Of an interface with one function.
template <typename Table, auto Function, auto Check = kAnyResult>
const void* checked_table_with(const ComponentCall& call, std::string_view name) {
  return CheckedTable<Table>(call).template required<Function, Check>(name).kept();
}

}  // namespace

const void* checked_table_for(const ComponentCall& call) {
  const std::string_view interface = call.component->interface;
  if (interface == TENON_PASS)
    return checked_table_with<TenonPass, &TenonPass::run, check_pass>(call, "run");
  if (interface == TENON_IMPORTER)
    return checked_table_with<TenonImporter, &TenonImporter::read, check_import>(call, "read");
  if (interface == TENON_CODEGEN)
    return checked_table_with<TenonCodegen, &TenonCodegen::generate, check_artifact>(call,
                                                                                     "generate");
  if (interface == TENON_PRINTER)
    return checked_table_with<TenonPrinter, &TenonPrinter::print, check_text>(call, "print");
  if (interface == TENON_REPORTER)
    return checked_table_with<TenonReporter, &TenonReporter::draw, check_text>(call, "draw");
  if (interface == TENON_PACKER)
    return checked_table_with<TenonPacker, &TenonPacker::pack>(call, "pack");
  if (interface == TENON_EXPANDER)
    return checked_table_with<TenonExpander, &TenonExpander::expand, check_expansion>(call,
                                                                                      "expand");
  if (interface == TENON_EVALUATOR)
    return checked_table_with<TenonEvaluator, &TenonEvaluator::evaluate>(call, "evaluate");
  if (interface == TENON_EMITTER)
    return checked_table_with<TenonEmitter, &TenonEmitter::emit, check_emitted>(call, "emit");
  if (interface == TENON_VALIDATOR)
    return checked_table_with<TenonValidator, &TenonValidator::validate>(call, "validate");
  if (interface == TENON_CPU_PROBE)
    return CheckedTable<TenonCpuProbe>(call).plain<&TenonCpuProbe::has>("has").kept();
  if (interface == TENON_SYNTAX) {
    return CheckedTable<TenonSyntax>(call)
        .required<&TenonSyntax::parse, check_parsed>("parse")
        .required<&TenonSyntax::print, check_printed_call>("print")
        .kept();
  }
  if (interface == TENON_DEVICE) {
    CheckedTable<TenonDevice> table(call);
    if (call.table_as<TenonDevice>().load != nullptr) {
      table.required<&TenonDevice::load>("load")
          .required<&TenonDevice::open_loaded>("open_loaded")
          .plain<&TenonDevice::unload>("unload");
    }
    return table.required<&TenonDevice::open>("open")
        .required<&TenonDevice::run>("run")
        .plain<&TenonDevice::close>("close")
        .optional<&TenonDevice::precompile, check_artifact>()
        .optional<&TenonDevice::reset, kAnyResult>()
        .kept();
  }
  if (interface == TENON_ALLOCATOR) {
    return CheckedTable<TenonAllocator>(call)
        .required<&TenonAllocator::create>("create")
        .plain<&TenonAllocator::destroy>("destroy")
        .kept();
  }
  if (interface == TENON_COLLECTIVES) {
    return CheckedTable<TenonCollectives>(call)
        .required<&TenonCollectives::join, check_job>("join")
        .required<&TenonCollectives::split>("split")
        .required<&TenonCollectives::run>("run")
        .plain<&TenonCollectives::leave>("leave")
        .optional<&TenonCollectives::start, kAnyResult>()
        .optional<&TenonCollectives::finish, kAnyResult>()
        .optional<&TenonCollectives::advance, kAnyResult>()
        .kept();
  }
  return nullptr;
}

}  // namespace tenon::kernel
