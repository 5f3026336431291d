// Looking for a node in a tree.
#pragma once

#include <tenon/rewrite.hpp>
#include <unordered_set>

namespace tenon {

using NodeSet = std::unordered_set<Node>;

// Whether the tree has a node for which the test holds.
template <std::predicate<Node> Test>
bool contains(Node root, Test&& test) {
  bool found = false;
  visit(root, [&](Node node) {
    found = found || test(node);
    return !found;
  });
  return found;
}

inline bool mentions(Node root, Node part) {
  return contains(root, [&](Node node) { return node == part; });
}

inline bool mentions(Node root, const NodeSet& any_of) {
  return contains(root, [&](Node node) { return any_of.contains(node); });
}

}  // namespace tenon
