// A typed view of each core kind, generated from kinds.def:
//
//   if (const For loop{node}) use(loop.var(), loop.body(), loop.mode().text());
//   loop.with_operand(For::Slot::body, body);
//
// A view of a node of another kind is none.
#pragma once

#include <tenon/node.hpp>

namespace tenon {

// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming,performance-enum-size)
namespace detail {
#define TENON_OPERAND(field, accepts) field,
#define TENON_OPERANDS(field, accepts) field,
#define TENON_ATTR(field, accepts)
#define TENON_KIND(View, name, category, rule, spellings, help, fields) \
  struct View##Slots {                                                  \
    enum Slot : size_t { fields };                                      \
  };
#include <tenon/kinds.def>
#undef TENON_OPERAND
#undef TENON_OPERANDS
#undef TENON_ATTR
#undef TENON_KIND
}  // namespace detail

#define TENON_OPERAND(field, accepts) \
  [[nodiscard]] Node field() const { return (*this)[Slot::field]; }
#define TENON_OPERANDS(field, accepts) \
  [[nodiscard]] Nodes field() const { return operands(Slot::field); }
#define TENON_ATTR(field, accepts) \
  [[nodiscard]] Node field() const { return attr(#field); }
#define TENON_KIND(View, name, category, rule, spellings, help, fields)      \
  struct View : Node {                                                       \
    using Slot = detail::View##Slots::Slot;                                  \
    static constexpr TenonKind kKind = TENON_KIND_##View;                    \
    View() = default;                                                        \
    explicit View(Node node) : Node(node.kind() == kKind ? node : Node()) {} \
    fields                                                                   \
  };
#include <tenon/kinds.def>
#undef TENON_OPERAND
#undef TENON_OPERANDS
#undef TENON_ATTR
#undef TENON_KIND
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming,performance-enum-size)

}  // namespace tenon
