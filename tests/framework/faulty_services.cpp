// One service of each interface, which misbehaves as the environment variable FAULT says.
#include <tenon/draft/collectives.h>
#include <tenon/packer.h>
#include <tenon/printer.h>

#include <cstdlib>
#include <tenon/device.hpp>
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool fault_is(std::string_view fault) { return variable("FAULT") == fault; }

// Takes the place of a table's first function, whatever its other parameters are.
TenonStatus misbehave(TenonCall* call) {
  if (fault_is("throws")) throw std::logic_error("over the wall");
  if (fault_is("silent")) return TENON_BAD_INPUT;
  if (fault_is("misuses")) return detail::host->equal(call, 0x7fffff, 0);
  detail::host->diagnose(call, TENON_ERROR, {}, to_abi("the dongle is missing"));
  return fault_is("refuses") ? TENON_BAD_INPUT : TENON_FAULT;
}

// What a function gives where it should give a node of some sort.
TenonNode wrong_node() { return fault_is("handle") ? 0x7fffff : real(1, kFloat64).handle(); }

TenonStatus give_wrong_node(TenonCall* call, TenonNode /*input*/, TenonNode* result) {
  return guarded(call, [&] { *result = wrong_node(); });
}

Node expand_wrongly(Node node) {
  if (fault_is("endless")) return expand(node);
  if (fault_is("unbound")) return node[0] + var("stray");
  return make(Add::kKind, {node[0], real(1)});
}

TenonStatus expand_somehow(TenonCall* call, TenonNode node, TenonNode* result) {
  if (fault_is("handle") || fault_is("sort")) return give_wrong_node(call, node, result);
  return guarded(call, [&] { *result = expand_wrongly(Node(node)).handle(); });
}

TenonStatus emit_wrongly(TenonCall* call, TenonNode /*node*/, TenonNode /*operands*/,
                         TenonNode* code, TenonNode* declarations) {
  return guarded(call, [&] {
    *code = str("0").handle();
    *(fault_is("declarations") ? declarations : code) = wrong_node();
  });
}

TenonStatus parse_wrongly(TenonCall* /*call*/, TenonStr /*spelling*/, TenonNode /*arguments*/,
                          TenonNode* node) {
  *node = fault_is("handle") ? 0x7fffff : 0;
  return TENON_OK;
}

TenonStatus pack_wrongly(TenonCall* /*call*/, const TenonPackProblem* problem,
                         TenonPackResult* result) {
  for (uint64_t each = 0; each < problem->buffer_count; ++each) {
    result->offsets[each] = fault_is("overlap") ? 0 : result->height;
    result->height += (problem->bytes[each] + 63) / 64 * 64;
  }
  if (fault_is("height")) result->height = 1;
  if (fault_is("bound")) result->lower_bound = result->height + 1;
  return TENON_OK;
}

TenonStatus join_nothing(TenonCall* /*call*/, int64_t /*ranks*/, TenonJob* /*job*/) {
  return TENON_OK;
}

// An interface of the vendor's own, and a pass that uses it.
struct Oracle {
  uint64_t size;
  TenonStatus (*ask)(TenonCall* call);
};

Node consult(Node module) {
  const auto oracle = acquire<Oracle>("faulty.oracle/1", "", Need::kRequired);
  check(oracle->ask(oracle.call));
  return module;
}

// Room for any of the tables: a size, and then functions.
struct AnyTable {
  uint64_t size = sizeof(AnyTable);
  void* functions[4]{};
};

void* first_function(std::string_view interface) {
  for (const std::string_view fault : {"throws", "silent", "misuses", "refuses", "admits"}) {
    if (fault_is(fault)) return reinterpret_cast<void*>(misbehave);
  }
  if (fault_is("null")) return nullptr;
  if (interface == TENON_EXPANDER) return reinterpret_cast<void*>(expand_somehow);
  if (interface == TENON_EMITTER) return reinterpret_cast<void*>(emit_wrongly);
  if (interface == TENON_SYNTAX) return reinterpret_cast<void*>(parse_wrongly);
  if (interface == TENON_PACKER) return reinterpret_cast<void*>(pack_wrongly);
  if (interface == TENON_COLLECTIVES) return reinterpret_cast<void*>(join_nothing);
  return reinterpret_cast<void*>(give_wrong_node);
}

const void* faulty_table(std::string_view interface) {
  static AnyTable table;
  for (void*& function : table.functions) function = first_function(interface);
  if (interface == TENON_DEVICE) table.functions[0] = nullptr;  // its raw memory
  if (fault_is("short")) table.size = sizeof(table.size);
  return &table;
}

}  // namespace

TENON_PLUGIN(R"(
name = "faulty"

[pass.consult]
[device.faulty]
runs = "module"
[service."tenon.packer/1".faulty]
[service."tenon.printer/1".faulty]
[service."tenon.collectives/1".faulty]
[service."faulty.oracle/1".faulty]

[kind."faulty.expanded"]
category = "expr"
signature = "value: index"
type = "=value"
spellings = ["T.faulty.expanded"]
services = ["tenon.expander/1"]

[kind."faulty.evaluated"]
category = "expr"
signature = "value: index"
type = "=value"
spellings = ["T.faulty.evaluated"]
services = ["tenon.evaluator/1"]

[kind."faulty.emitted"]
category = "expr"
signature = "value: index"
type = "=value"
spellings = ["T.faulty.emitted"]
services = ["tenon.emitter/1@c"]

[kind."faulty.spelled"]
category = "expr"
signature = "value: index"
type = "=value"
spellings = ["T.faulty.spelled"]
services = ["tenon.syntax/1"]

[kind."faulty.validated"]
category = "info"
spellings = ["I.faulty.validated"]
services = ["tenon.validator/1"]
)",
             pass<consult>("consult"),
             Component{from_abi(interface), "*", faulty_table(from_abi(interface))});
