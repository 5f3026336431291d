// Walking and rebuilding trees. All of it works on kinds that the caller has never heard of.
#pragma once

#include <array>
#include <optional>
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

// What each node became. Nodes that were made together have neighbouring handles, so keeping those
// in one page saves most of a hash table's allocations and cache misses.
class Results {
 public:
  // The result's handle plus one, or 0 while there is none. The reference stays valid.
  TenonNode& operator[](Node node) {
    const TenonNode number = node.handle() / kPageSize;
    if (page_ == nullptr || number != number_) page_ = &pages_[number];
    number_ = number;
    return (*page_)[node.handle() % kPageSize];
  }

 private:
  static constexpr TenonNode kPageSize = 64;
  using Page = std::array<TenonNode, kPageSize>;

  std::unordered_map<TenonNode, Page> pages_;
  Page* page_ = nullptr;  // the last one used
  TenonNode number_ = 0;
};

template <typename Change>
Node rewrite(Node node, Change& change, Results& done) {
  if (!node) return node;
  TenonNode& known = done[node];
  if (known != 0) return Node(known - 1);
  const At at(node.location());
  std::optional<Draft> draft;  // only once a part changes
  const auto edited = [&]() -> Draft& { return draft ? *draft : draft.emplace(node); };
  // These two cannot mention variables.
  const Node type = node.type();
  if (type && !type.is<DataType, PointerType>() && Draft::keeps_type(node)) {
    if (const Node after = rewrite(type, change, done); after != type) edited().type = after;
  }
  for (size_t index = 0; index < node.size(); ++index) {
    const Node operand = node[index];
    if (const Node after = rewrite(operand, change, done); after != operand)
      edited().operands[index] = after;
  }
  for (size_t index = 0; index < node.view().attr_count; ++index) {
    const Node value(node.view().attrs[index].value);
    if (value.is<Int, Float, Str>()) continue;
    if (const Node after = rewrite(value, change, done); after != value)
      edited().attrs[index].second = after;
  }
  const Node result = change(node, draft ? draft->make() : node);
  known = result.handle() + 1;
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
  detail::Results done;
  return detail::rewrite(root, with_original, done);
}

// Replaces nodes by identity. A buffer whose pointer or shape changes is remade, once.
inline Node substitute(Node root, const Substitution& replacements) {
  auto keep = [](Node /*original*/, Node node) { return node; };
  detail::Results done;
  for (const auto& [from, to] : replacements) done[from] = to.handle() + 1;
  return detail::rewrite(root, keep, done);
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
