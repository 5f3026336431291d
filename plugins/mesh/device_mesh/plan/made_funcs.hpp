// Loops for the graph's values that have none, so that the same rules split them too.
#pragma once

#include <functional>
#include <tenon/analysis/simplify.hpp>
#include <tenon/sdk.hpp>

#include "device_mesh/symbols.hpp"

namespace tenon::device_mesh {

inline Node count_of(std::span<const Node> extents) {
  Node count = integer(1, kInt64);
  for (const Node extent : extents) count = count * cast(kInt64, extent);
  return count;
}

// A func that sets each element of its last parameter.
inline Func elementwise(std::string_view name, Nodes params,
                        const std::function<Node(const Nodes&)>& element) {
  analysis::Bounds bounds;
  Nodes counters;
  const Node shape = shape_of(params.back());
  for (const Node extent : shape) {
    bounds.bind_counter(counters.emplace_back(var("i", kInt64)), integer(0, kInt64),
                        cast(kInt64, extent));
  }
  Node body = store(params.back(), counters, analysis::simplify(element(counters), bounds));
  for (size_t dim = shape.size(); dim-- > 0;) {
    body = for_loop(counters[dim], integer(0, kInt64), cast(kInt64, shape[dim]), body);
  }
  return Func(make(Func::kKind, {list(std::move(params)), seq({body})}, {}, {}, name));
}

// The fewest leading extents of each that hold equally many elements; else all of them.
inline std::pair<size_t, size_t> first_group(std::span<const Node> from, std::span<const Node> to) {
  for (size_t total = 1; total < from.size() + to.size(); ++total) {
    for (size_t taken = total - std::min(total, to.size()); taken <= std::min(total, from.size());
         ++taken) {
      if (are_always_equal(count_of(from.first(taken)), count_of(to.first(total - taken))))
        return {taken, total - taken};
    }
  }
  return {from.size(), to.size()};
}

// Group by group, so that an index of constant extent is free of the symbolic ones.
inline Func reshaping(Node from, Node to, DType dtype) {
  const Buffer source = buffer("source", from, dtype);
  return elementwise("reshape", {source, buffer("reshaped", to, dtype)}, [&](const Nodes& at) {
    Nodes indices;
    for (size_t done = 0; indices.size() < from.size();) {
      const Nodes rest = from.operands(indices.size());
      const auto [taken, given] = first_group(rest, to.operands(done));
      Node flat = integer(0, kInt64);
      for (const size_t stop = done + given; done < stop; ++done)
        flat = flat * cast(kInt64, to[done]) + at[done];
      for (size_t dim = 0; dim < taken; ++dim) {
        const auto count_from = [&](size_t first) {
          const Node count = count_of(std::span(rest).subspan(first, taken - first));
          return count.constant() == 0 ? integer(1, kInt64) : count;
        };
        const Node within = dim == 0 ? flat : binary<FloorMod>(flat, count_from(dim));
        indices.push_back(binary<FloorDiv>(within, count_from(dim + 1)));
      }
    }
    return load(source, indices);
  });
}

}  // namespace tenon::device_mesh
