// A product of floats in cache blocks and register tiles.
#pragma once

#include <tenon/draft/nests.hpp>

namespace tenon::loops {

struct ProductLoop : analysis::Counter {
  int64_t most = 0;  // iterations to size the tiles for; any number gives the right result
};

// c[m, n] += a[m, k] * b[k, n], in any order of axes. c runs along n, and overlaps nothing.
struct MatrixProduct {
  Load a;
  Load b;
  Load c;
  ProductLoop m;
  ProductLoop n;
  ProductLoop k;
  analysis::Counters batch;  // the nest's other loops
};

// Whether the counter moves the access's last index by 1, and no other.
bool runs_along(Load access, Node counter, analysis::Bounds& bounds);

// The statements that take the nest's place. They reorder the sums, and fuse the products.
Node in_register_tiles(const MatrixProduct& product, Target target, analysis::Bounds& bounds);

}  // namespace tenon::loops
