#include "c/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/draft/search.hpp>
#include <tenon/draft/staging.hpp>

#include "c/stack.hpp"
#include "c/staged_pool.hpp"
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
      layers(global_infos(source, "layers")),
      prefix(std::move(name_prefix)),
      unit(unit_for(source)),
      isa(InstructionSet::named(unit.isa())),
      beyond_stack(arrays_beyond_stack(source)),
      staged(staged_offsets(source)),
      is_entry_called(contains(
          source, [&](Node node) { return node.is<Global>() && node.text() == entry.text(); })) {
  for (const std::string_view name :
       {"run", "reset", "start", "invoke", "pool_sizes", "file_sizes", "error_message", "memory",
        "runtime", "pools", "self_test", "task", "layer", "layers"}) {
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
  for (size_t index = 0; index < entry.params().size(); ++index) {
    members.reserve(fmt::format("read_input_{}", index));
    if (entry.params()[index].attr("streamed_rows")) members.reserve("context");
  }
  for (const std::string_view name : {"enter_layer", "timer"}) {
    if (layers.size() != 0) members.reserve(name);
  }
  const Node staged_pool = staging::staged_pool(module);
  for (const std::string_view name : {"start_copy", "wait_copy", "copier"}) {
    if (staged_pool) members.reserve(name);
  }
  const Node spill_pool = staging::spill_pool(module);
  for (const std::string_view name : {"write_spill", "read_spill"}) {
    if (spill_pool) members.reserve(name);
  }
  for (const analysis::Pool& pool : analysis::planned_pools(module)) {
    if (pool.name == staged_pool.attr("name").text()) {
      const std::string name = members.fresh(pool.name);
      constants.push_back(
          {pool.name, name, pool.bytes, pool.alignment, "", symbol(name) + ".bin", {}, false});
    } else if (pool.is_constant) {
      const int64_t most = option("embedded_bytes").integer();
      const bool is_file = most != 0 && pool.bytes > most && pool.section.empty();
      const std::string name =
          is_file ? members.fresh(pool.name) : unit.names().fresh(symbol(pool.name));
      const std::string file = is_file ? symbol(name) + ".bin" : "";
      constants.push_back({pool.name, name, pool.bytes, pool.alignment, pool.section, file, {}});
    } else {
      workspaces.push_back(
          {pool, members.fresh(pool.name), pool.name == spill_pool.attr("name").text()});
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

const WorkspacePool* Program::spill_pool() const {
  const auto found = std::ranges::find(workspaces, true, &WorkspacePool::is_spill);
  return found != workspaces.end() ? &*found : nullptr;
}

const ConstantData* Program::staged_data() const {
  const auto found = std::ranges::find(constants, false, &ConstantData::is_addressable);
  return found != constants.end() ? &*found : nullptr;
}

std::string Program::add_constant(AllocateConst node, const std::function<std::string()>& memory) {
  const int64_t bytes = std::ssize(node.contents().text());
  if (bytes == 0) return "0";
  const std::optional<analysis::Placement> place = analysis::placement_of(node);
  if (!place) {
    const std::string name =
        unit.names().fresh(symbol(fmt::format("constant_{}", constants.size())));
    constants.push_back(
        {"", name, bytes, std::max(unit.vector_bytes(), 8), "", "", {{0, node.contents()}}});
    return "&" + name;
  }
  const auto data = std::ranges::find(constants, place->pool, &ConstantData::pool);
  if (data == constants.end() || place->offset < 0 || place->offset > data->bytes - bytes) {
    throw Error(fmt::format("this does not lie within a planned constant pool '{}'", place->pool));
  }
  Node& kept = data->contents[place->offset];
  if (std::ssize(kept.text()) < bytes) kept = node.contents();
  if (!data->is_addressable) return "";
  return fmt::format("((const char*){}{} + {})", data->file.empty() ? "&" : memory() + "->",
                     data->name, place->offset);
}

}  // namespace tenon::c
