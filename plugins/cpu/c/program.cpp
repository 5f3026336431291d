#include "c/program.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "c/stack.hpp"
#include "c/targets.hpp"

namespace tenon::c {
namespace {

c_printer::CUnit unit_for(Node module) {
  const Target target = target_of(module, entry_of(module));
  return {module, target ? std::string(target.isa().text()) : "portable", "c",
          static_cast<int>(target.vector_bytes().integer())};
}

}  // namespace

std::string section_attribute(std::string_view section) {
  return section.empty()
             ? ""
             : fmt::format(" __attribute__((section({})))", c_printer::c_string(section));
}

Program::Program(Node source, std::string name_prefix)
    : module(source),
      entry(entry_of(source)),
      prefix(std::move(name_prefix)),
      unit(unit_for(source)),
      isa(InstructionSet::named(unit.isa())),
      beyond_stack(arrays_beyond_stack(source)) {
  for (const std::string_view name : {"run", "reset", "start", "invoke", "pool_sizes",
                                      "error_message", "memory", "runtime", "pools", "self_test"}) {
    unit.names().reserve(symbol(name));
  }
  for (size_t index = 0; index < entry.params().size(); ++index) {
    unit.names().reserve(symbol(fmt::format("input_{}", index)));
    unit.names().reserve(symbol(fmt::format("output_{}", index)));
  }
  for (const Node function : module) {
    callees[function.text()].name = unit.names().fresh(symbol(function.text()));
  }
  c_printer::CNames members;
  members.reserve("runtime");
  for (const analysis::Pool& pool : analysis::planned_pools(module)) {
    if (pool.is_constant) {
      constants.push_back({pool.name, unit.names().fresh(symbol(pool.name)),
                           std::string(pool.bytes, '\0'), pool.alignment, false, pool.section});
    } else {
      workspaces.push_back({pool, members.fresh(pool.name)});
    }
  }
}

std::string Program::symbol(std::string_view name) const {
  return fmt::format("{}_{}", prefix, name);
}

std::string Program::macro(std::string_view name) const { return capitals(symbol(name)); }

std::string Program::capitals(std::string text) {
  for (char& c : text) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return text;
}

bool Program::uses_math() const {
  return std::count(unit.includes().begin(), unit.includes().end(), "<math.h>") != 0;
}

const WorkspacePool& Program::workspace(std::string_view pool) const {
  for (const WorkspacePool& each : workspaces) {
    if (each.pool.name == pool) return each;
  }
  throw Error(fmt::format("this lies in '{}', which is not a planned workspace pool", pool));
}

std::string Program::add_constant(AllocateConst node) {
  const std::string_view bytes = node.contents().text();
  if (bytes.empty()) return "0";
  const std::optional<analysis::Placement> place = analysis::placement_of(node);
  if (!place) {
    const std::string name = symbol(fmt::format("constant_{}", constants.size()));
    constants.push_back(
        {"", unit.names().fresh(name), std::string(bytes), std::max(unit.vector_bytes(), 8), true});
    return "&" + constants.back().name;
  }
  const auto data = std::find_if(constants.begin(), constants.end(), [&](const ConstantData& each) {
    return each.pool == place->pool;
  });
  if (data == constants.end() || place->offset < 0 ||
      place->offset + bytes.size() > data->bytes.size()) {
    throw Error(fmt::format("this does not lie within a planned constant pool '{}'", place->pool));
  }
  data->is_used = true;
  data->bytes.replace(place->offset, bytes.size(), bytes);
  return fmt::format("((const char*)&{} + {})", data->name, place->offset);
}

}  // namespace tenon::c
