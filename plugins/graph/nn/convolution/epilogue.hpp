// From sums to stored results: rescaling, the zero point and the activation's clamp.
#pragma once

#include "nn/nests/nest.hpp"

namespace tenon::nn {

// Multiplies sums by one ratio each, in the cheapest way that is exact for all of the ratios.
class Rescaler {
 public:
  using Apply = std::function<Node(Node)>;

  // `rectified` says that every result below zero is treated like zero afterwards.
  // Without multipliers, as for floats, sums are left as they are.
  Rescaler(Nest& nest, const std::vector<Multiplier>& multipliers, int64_t lanes, bool rectified);

  // Loads the ratios from this index on, for any number of sums.
  [[nodiscard]] Apply at(Node first) const;

 private:
  // A table, or the literal that all its entries equal.
  [[nodiscard]] Node table(std::string_view name, const std::vector<int32_t>& values) const;
  [[nodiscard]] Node fetch(Node table, Node first) const;

  Nest& nest_;
  int64_t lanes_;
  bool rounds_up_ = false;
  Node mantissas_;
  Node factors_;  // powers of two, for ratios of 1 and more
  Node shifts_;
};

inline bool is_rectified(const Finish& finish) {
  return finish.low >= static_cast<float>(finish.zero_point);
}

// Result elements: the first `count` lanes of `value`, `offset` elements past a common base.
struct Piece {
  int64_t offset = 0;
  int64_t count = 0;
  Node value;
};

// Clamps a float, or makes an int8 of an int32.
Node finished(Node value, const Finish& finish);

// Finishes and stores pieces in a buffer of one dimension. Adjacent ones are narrowed together.
void store_finished(Nest& nest, Buffer output, Node base, const std::vector<Piece>& pieces,
                    const Finish& finish);

}  // namespace tenon::nn
