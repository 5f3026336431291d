// Looking for a node in a tree.
#pragma once

#include <tenon/rewrite.hpp>

namespace tenon::support {

// Whether the tree has a node for which the test holds.
template <typename Test>
bool contains(Node root, Test&& test) {
  bool found = false;
  visit(root, [&](Node node) {
    found = found || test(node);
    return !found;
  });
  return found;
}

}  // namespace tenon::support
