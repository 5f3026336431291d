// The table of node kinds: the core rows, then those of the plugins that were found.
#pragma once

#include <tenon/ir.h>

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "failure.hpp"

namespace tenon::kernel {

class NodeStore;

// What a field accepts. docs/ir.md defines the classes.
enum class Class {
  kAny,
  kExpr,
  kNumber,
  kInteger,
  kReal,
  kMask,
  kBits,
  kIndex,
  kCond,
  kPtr,
  kSame,
  kValue,
  kBody,
  kFlag,
  kSize,
  kInfo,
  kNamed
};

struct Field {
  std::string name;
  std::string accepts;
  Class of = Class::kAny;
  uint32_t flags = 0;
  TenonNode key = 0;  // its name as a node
  TenonNode fallback = 0;

  [[nodiscard]] bool has(uint32_t any_of) const { return (flags & any_of) != 0; }
};

// A kind as a table or a manifest words it.
struct KindRow {
  std::string name;
  std::string category;
  std::string type_rule;
  std::string spellings;
  std::string help;
  std::string signature;
  std::string info_key;
  Place place;
};

struct Kind : KindRow {
  std::vector<Field> operands;
  std::vector<Field> attrs;
  bool has_body = false;
  std::vector<TenonField> abi_fields;
  TenonKindInfo abi{};

  // Null if the kind takes no such operand.
  [[nodiscard]] const Field* operand(size_t index) const {
    if (index < operands.size()) return &operands[index];
    return !operands.empty() && operands.back().has(TENON_FIELD_REST) ? &operands.back() : nullptr;
  }
};

class Kinds {
 public:
  // Defaults become nodes in `store`, which can make literals and lists before it has any kind.
  void add_core(NodeStore& store);
  void add(const KindRow& row, NodeStore& store);

  [[nodiscard]] size_t size() const { return table_->kinds.size(); }
  const Kind& operator[](TenonKind kind) const { return *table_->kinds[kind]; }

  // 0 if there is none.
  [[nodiscard]] TenonKind find(std::string_view name) const;

 private:
  struct Table {
    std::vector<std::unique_ptr<Kind>> kinds;
    std::unordered_map<std::string_view, TenonKind> by_name;
  };

  std::shared_ptr<Table> table_ = std::make_shared<Table>();  // copies share it
};

}  // namespace tenon::kernel
