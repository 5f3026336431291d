// A product of matrices, as it is found in plain loops. A convolution is one whose depth is a
// window.
#pragma once

#include "cuda_schedule/reduction.hpp"

namespace tenon::cuda_schedule {

// A factor, as lines (the rows of A, or the columns of B) along the depth.
struct Factor {
  Load element;    // in terms of the counters
  Node condition;  // or none. Where it fails, as in a convolution's padding, nothing is loaded
  Node outside;    // the literal that stands there
  Counters lines;
  Counters depth;

  bool is_depth_major = true;  // its tile's rows run along the depth, and not across lines
  bool is_gathered = false;    // it does not lie in aligned vectors, and is read one by one

  [[nodiscard]] Node index() const { return last_index_of(element); }
  [[nodiscard]] int64_t vector() const { return kVectorBytes / element.dtype().bytes(); }
  [[nodiscard]] bool follows(Node counter) const {
    return mentions(index(), counter) || mentions(condition, counter);
  }

  // Whether neighbours along the counter fill aligned vectors.
  bool lies_along(const Counter& counter, Host& host) const;

  // So many neighbours in memory, where the counters have these values; zeros unless `is_inside`.
  [[nodiscard]] Node read(const Substitution& values, int lanes, Node is_inside) const;
};

struct Matmul {
  Counters batch;
  Counters depth;
  Factor a;
  Factor b;
  Node sum;       // a variable, for the sum over the depth
  Node epilogue;  // all else that happens at a point

  // The dtype of positions in the whole product.
  [[nodiscard]] DType position_type() const;
};

// The sum of products that is the nest's only loop. No counter is assigned to a factor yet.
std::optional<Matmul> sum_of_products_in(const PerfectNest& nest, Host& host);

// The same, if each factor has lines of its own. B's are what the results lie along.
std::optional<Matmul> product_in(const PerfectNest& nest, Host& host);

bool uses_tensor_cores(const Matmul& product, const gpu::Card& card);
bool is_worth_tiling(const Matmul& product, const gpu::Card& card);
int64_t blocks_of(const Matmul& product, int64_t rows, int64_t columns);

}  // namespace tenon::cuda_schedule
