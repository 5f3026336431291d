// The nodes and kinds of one compilation, and the operations that the kernel offers on them.
#pragma once

#include <stdexcept>

#include "ir/kinds.hpp"
#include "ir/store.hpp"

namespace tenon::kernel {

struct Ir {
  NodeStore store;
  Kinds kinds;

  std::shared_ptr<const Ir> origin;

  // Gives an empty IR the other's kinds, and the nodes that are their defaults.
  void start_from(std::shared_ptr<const Ir> other) {
    store.start_from(other->store);
    kinds = other->kinds;
    origin = std::move(other);
  }

  // TenonHost::make. Throws std::invalid_argument on misuse, and gives 0 for too deep a tree.
  TenonNode make(const TenonView& view);

  // TenonHost::equal, for valid handles.
  [[nodiscard]] bool equal(TenonNode a, TenonNode b) const;
};

}  // namespace tenon::kernel
