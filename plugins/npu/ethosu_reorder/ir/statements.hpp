// The plugin's kinds, and a function's body as a flat list of them.
#pragma once

#include <tenon/draft/kinds/ethosu_reorder.hpp>
#include <tenon/sdk.hpp>

namespace tenon::ethosu_reorder {

inline constexpr std::string_view kCyclesHint = "pragma_compute_cycles_hint";

// The operands of a copy.
inline constexpr size_t kCopySource = 0, kCopyLength = 1, kCopyTarget = 2;

inline bool is_npu_command(Node node) { return node.kind_name().starts_with("ethosu."); }
bool has_npu_commands(Node code);

// A statement is a command, a command under its cycle hint, or something foreign.
Node command_in(Node statement);
int64_t hinted_cycles(Node statement);

struct FlatBody {
  Nodes declarations;  // the storage that could be hoisted, in the order met
  Nodes statements;
};

FlatBody hoist(Func function);
Node with_body(Func function, const FlatBody& body);

struct Address {
  Node storage;  // its pointer variable; none unless the offset is a constant
  int64_t offset = 0;
};

// Of `A[i]`, whether it was read as an address or as a load.
Address address_in(Node pointer);

}  // namespace tenon::ethosu_reorder
