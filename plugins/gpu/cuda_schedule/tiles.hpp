// A factor's tile in shared memory: filling it, and bringing it to the tensor cores. Registers are
// laid out as the PTX manual gives them for mma.m16n8k16 on 16-bit floats and mma.m16n8k32 on
// bytes, which agree when the depth is counted in bytes.
#pragma once

#include "cuda_schedule/product.hpp"

namespace tenon::cuda_schedule {

inline constexpr int64_t kMmaRows = 16;
inline constexpr int64_t kMmaColumns = 8;
inline constexpr int64_t kMmaDepthBytes = 32;
inline constexpr int64_t kFragmentWords = 4;

// Four lanes hold a row of sums. Each has two neighbours, and the same two eight rows further down.
inline constexpr int64_t kRowLanes = 4;
inline constexpr int64_t kHalfRows = 8;

// Tests `position < count` as well, unless tiles of this size end with the count.
inline Node and_within(Node condition, Node position, Node count, int64_t size) {
  if (count.constant().value_or(1) % size == 0) return condition;
  const Node test = binary<Lt>(position, cast(position.dtype(), count));
  return condition ? binary<And>(condition, test) : test;
}

struct BlockThreads {
  Node thread;
  int64_t count;
};

// Where a tile starts in its factor. Both positions have one dtype.
struct TileOrigin {
  Substitution batch;
  Node line;
  Node level;
};

// The element of a factor at so many lines and levels from an origin; zero past its edges. A tile
// has `lines` by `depth` of them.
Node element_at(const Factor& factor, const TileOrigin& origin, Node line, Node level,
                int64_t lines, int64_t depth);

class FactorTile {
 public:
  // Its rows are `padding` elements longer than they need be.
  FactorTile(std::string_view name, const Factor& factor, int64_t lines, int64_t depth,
             int64_t padding = 0);

  [[nodiscard]] DType dtype() const { return storage_.dtype(); }
  [[nodiscard]] int64_t bytes() const { return rows_ * pitch_ * dtype().bytes(); }
  [[nodiscard]] Node allocation() const;
  [[nodiscard]] Node at(Node line, Node level) const;

  // A vector at a time, with neighbouring threads on neighbouring ones.
  void fill(builder::Nest& code, const TileOrigin& origin, BlockThreads threads) const;

  // A warp's registers for so many lines from `first`, and for one slice of 32 bytes of depth.
  enum class Role { kLeft, kRight };
  Buffer load_fragments(builder::Nest& code, Role role, Node first, int64_t lines, Node slice,
                        Node lane) const;

 private:
  [[nodiscard]] Node index_of(Node line, Node level) const;
  [[nodiscard]] Node vector_at(const TileOrigin& origin, Node line, Node level) const;

  std::string name_;
  const Factor& factor_;
  int64_t lines_;
  int64_t depth_;
  int64_t rows_;
  int64_t width_;
  int64_t pitch_;
  Buffer storage_;
};

// Registers for one mma, at an offset in elements of their array.
struct Registers {
  Buffer array;
  Node offset;
  DType holds;
};

// Adds to 16 x 8 sums.
Node mma_of(const Registers& a, const Registers& b, const Registers& sums);

}  // namespace tenon::cuda_schedule
