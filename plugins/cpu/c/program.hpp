// One module on its way to C: its pools, its constants, and the functions printed so far.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tenon/analysis/pools.hpp>
#include <tenon/sdk.hpp>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <tenon/draft/c_unit.hpp>
#include <tenon/draft/pool_image.hpp>

#include "c/targets.hpp"

namespace tenon::c {

// What callers must know about a function.
struct Callee {
  std::string name;
  bool takes_memory = false;
  bool can_fail = false;
  bool owns_pool_bytes = false;  // so two calls of it cannot run at once
  bool is_printed = false;
  bool is_recursive = false;
};

// One with a signature is never inlined, so any piece (pieces.hpp) may hold it. Its text is then
// only its body.
struct PrintedFunction {
  std::string signature;
  std::string text;
};

struct WorkspacePool {
  analysis::Pool pool;
  std::string member;     // of the memory struct
  bool is_spill = false;  // it has no address, and the member is only handed to the hooks
};

struct ConstantData {
  std::string pool;  // empty if it was not planned
  std::string name;
  int64_t bytes = 0;
  int64_t alignment = 1;
  std::string section;
  std::string file;                  // empty if it is part of the code; else `name` is a member
  std::map<int64_t, Node> contents;  // blobs, by their offsets
  bool is_addressable = true;        // else it is a file, and the code has no pointer to it

  [[nodiscard]] bool is_mapped() const { return is_addressable && !file.empty(); }

  // All its bytes, as one `str`.
  [[nodiscard]] Node image() const { return pool_image(contents, bytes); }
};

// What puts a definition in a linker section, or nothing.
std::string section_attribute(std::string_view section);

struct Program {
  Program(Node source, std::string name_prefix);

  // Public names, such as model_run and MODEL_INPUT_0_BYTES.
  [[nodiscard]] std::string symbol(std::string_view name) const;
  [[nodiscard]] std::string macro(std::string_view name) const;
  static std::string capitals(std::string text);

  [[nodiscard]] bool uses_math() const;
  [[nodiscard]] bool uses_runtime() const { return allocates || has_threads; }

  [[nodiscard]] const WorkspacePool& workspace(std::string_view pool) const;
  [[nodiscard]] const WorkspacePool* spill_pool() const;  // if anything lies in one

  // Of the pool that is not addressable; null if there is none.
  [[nodiscard]] const ConstantData* staged_data() const;

  // Takes a constant's contents into the data, and gives the C expression for their address, which
  // is empty if they have none. `memory` gives the name of the caller's memory.
  std::string add_constant(AllocateConst node, const std::function<std::string()>& memory);

  Node module;
  Func entry;
  Node layers;  // of a profile
  std::string prefix;
  c_printer::CUnit unit;
  InstructionSet isa;
  std::vector<WorkspacePool> workspaces;
  std::vector<ConstantData> constants;
  std::unordered_set<Node> beyond_stack;
  std::unordered_map<Node, int64_t> staged;  // the offsets of constants with no address

  std::unordered_map<std::string_view, Callee> callees;
  std::vector<PrintedFunction> functions;  // callees before their callers
  std::string run_function;
  bool is_entry_called;
  bool allocates = false;
  bool has_threads = false;
};

}  // namespace tenon::c
