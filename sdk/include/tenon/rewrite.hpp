// Walking and rebuilding trees. All of it works on kinds that the caller has never heard of.
#pragma once

#include <tenon/views.hpp>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>

namespace tenon {

using Substitution = std::unordered_map<Node, Node>;

// Calls `each` on a node and then on its operands, unless it returns false. A shared subtree is
// visited once per use. Types and attributes are not entered.
template <typename Each>
void visit(Node node, Each&& each) {
  if (!node) return;
  if constexpr (std::is_void_v<std::invoke_result_t<Each, Node>>) {
    each(node);
  } else if (!each(node)) {
    return;
  }
  for (const Node operand : node) visit(operand, each);
}

// The node with `change` applied to each operand that is not none, in order. For passes that track
// context on their way down. It is the same node if nothing changed.
template <typename Change>
Node map_operands(Node node, Change&& change) {
  const At at(node.location());
  Nodes operands = node.operands();
  for (Node& operand : operands) {
    if (operand) operand = change(operand);
  }
  return node.with_operands(operands);
}

namespace detail {

template <typename Change>
Node rewrite(Node node, Change& change, Substitution& done) {
  if (!node) return node;
  if (const auto found = done.find(node); found != done.end()) return found->second;
  const At at(node.location());
  Draft draft(node);
  bool changed = false;
  const auto update = [&](Node& part) {
    const Node before = std::exchange(part, rewrite(part, change, done));
    changed = changed || part != before;
  };
  // These two cannot mention variables.
  if (!draft.type.is<DataType, PointerType>()) update(draft.type);
  for (Node& operand : draft.operands) update(operand);
  for (auto& [key, value] : draft.attrs) {
    if (!value.template is<Int, Float, Str>()) update(value);
  }
  const Node result = change(node, changed ? draft.make() : node);
  done.emplace(node, result);
  return result;
}

}  // namespace detail

// Rebuilds a tree from the leaves up. `change(node)` gets each distinct node once, with its parts
// already rewritten, and returns its replacement or the node. New nodes inherit its location.
// `change(original, node)` is also accepted.
template <typename Change>
Node rewrite(Node root, Change&& change) {
  auto with_original = [&]([[maybe_unused]] Node original, Node node) -> Node {
    if constexpr (std::is_invocable_v<Change, Node, Node>) {
      return change(original, node);
    } else {
      return change(node);
    }
  };
  Substitution done;
  return detail::rewrite(root, with_original, done);
}

// Replaces nodes by identity. A buffer whose pointer or shape changes is remade, once.
inline Node substitute(Node root, Substitution replacements) {
  auto keep = [](Node /*original*/, Node node) { return node; };
  return detail::rewrite(root, keep, replacements);
}

// A copy in which everything that it binds with `!def`, and the pointer of each `match_buffer`, is
// new. Use it to repeat code, since a function may bind each variable only once.
inline Node clone(Node root) {
  std::unordered_set<Node> bound;
  visit(root, [&](Node node) {
    if (const MatchBuffer match{node}) bound.insert(Buffer(match.buffer()).data());
    for (size_t index = 0; index < node.size(); ++index) {
      const TenonField* field = field_of_operand(node.info(), index);
      if (field != nullptr && (field->flags & TENON_FIELD_DEF) != 0) bound.insert(node[index]);
    }
    return node.category() != "expr";
  });
  return rewrite(root, [&](Node original, Node node) {
    return bound.contains(original) ? Draft(node).make() : node;
  });
}

}  // namespace tenon
