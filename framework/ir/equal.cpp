// Structural equality. What the two trees bind is paired up; what is free must be identical.
#include <tenon/call.hpp>
#include <unordered_map>

#include "ir/ir.hpp"

namespace tenon::kernel {
namespace {

class Comparison {
 public:
  explicit Comparison(const Ir& ir) : ir_(ir) {}

  // `binding` holds the flags of the field that the two nodes stand in.
  bool same(TenonNode left, TenonNode right, uint32_t binding = 0) {
    const TenonView& a = ir_.store[left];
    const TenonView& b = ir_.store[right];
    if (a.kind != b.kind) return false;
    switch (a.kind) {
      case TENON_KIND_None:
      case TENON_KIND_Int:
      case TENON_KIND_Float:
      case TENON_KIND_Str:
      case TENON_KIND_DataType:
      case TENON_KIND_PointerType: return left == right;
      case TENON_KIND_Var:
      case TENON_KIND_Buffer: return same_entity(a, b, binding);
      case TENON_KIND_Func:
      case TENON_KIND_Graph:
        forward_.clear();
        backward_.clear();
        sees_whole_function_ = true;
        break;
      default: break;
    }
    return from_abi(a.text) == from_abi(b.text) && same_parts(a, b, binding);
  }

 private:
  bool same_entity(const TenonView& a, const TenonView& b, uint32_t binding) {
    if (const auto found = forward_.find(a.handle); found != forward_.end()) {
      return found->second == b.handle;
    }
    if (backward_.contains(b.handle)) return false;
    if (binding == 0) return a.handle == b.handle;
    forward_[a.handle] = b.handle;
    backward_[b.handle] = a.handle;
    // In a fragment, a symbol that looks unbound may be bound further out. A pointer never is.
    if ((binding & TENON_FIELD_MATCH) != 0 && a.kind == TENON_KIND_Buffer &&
        !same(a.operands[0], b.operands[0], TENON_FIELD_DEF)) {
      return false;
    }
    return same_parts(a, b, sees_whole_function_ ? binding & TENON_FIELD_MATCH : 0);
  }

  bool same_parts(const TenonView& a, const TenonView& b, uint32_t binding) {
    if (a.operand_count != b.operand_count || a.attr_count != b.attr_count ||
        a.integer != b.integer) {
      return false;
    }
    const Kind& kind = ir_.kinds[a.kind];
    for (size_t index = 0; index < a.operand_count; ++index) {
      const Field* field = kind.operand(index);
      const uint32_t binds =
          field != nullptr ? field->flags & (TENON_FIELD_DEF | TENON_FIELD_MATCH) : 0;
      if (!same(a.operands[index], b.operands[index], binding | binds)) return false;
    }
    for (size_t index = 0; index < a.attr_count; ++index) {
      if (a.attrs[index].key != b.attrs[index].key ||
          !same(a.attrs[index].value, b.attrs[index].value)) {
        return false;
      }
    }
    return same(a.type, b.type, binding);
  }

  const Ir& ir_;
  std::unordered_map<TenonNode, TenonNode> forward_;
  std::unordered_map<TenonNode, TenonNode> backward_;
  bool sees_whole_function_ = false;
};

}  // namespace

bool Ir::equal(TenonNode a, TenonNode b) const { return a == b || Comparison(*this).same(a, b); }

}  // namespace tenon::kernel
