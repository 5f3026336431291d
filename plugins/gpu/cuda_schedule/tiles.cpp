#include "cuda_schedule/tiles.hpp"

#include <fmt/core.h>

#include <tenon/draft/kinds/cuda.hpp>

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kMatrixRows = 8;  // of ldmatrix

// The run starts at a multiple of `lanes`, and lies along the rows of the factor's tile.
Node run_at(const Factor& factor, const TileOrigin& origin, Node line, Node level, int64_t lines,
            int64_t depth, int lanes) {
  const DType dtype = origin.line.dtype();
  line = origin.line + cast(dtype, line);
  level = origin.level + cast(dtype, level);
  const int line_lanes = factor.is_depth_major ? 1 : lanes;
  const int level_lanes = factor.is_depth_major ? lanes : 1;
  Substitution values = origin.batch;
  values.merge(values_at(factor.lines, quotient(line, line_lanes), line_lanes));
  values.merge(values_at(factor.depth, quotient(level, level_lanes), level_lanes));
  const Node has_line = and_within({}, line, points_of(factor.lines, dtype), lines);
  return factor.read(values, lanes,
                     and_within(has_line, level, points_of(factor.depth, dtype), depth));
}

}  // namespace

Node element_at(const Factor& factor, const TileOrigin& origin, Node line, Node level,
                int64_t lines, int64_t depth) {
  return run_at(factor, origin, line, level, lines, depth, 1);
}

FactorTile::FactorTile(std::string_view name, const Factor& factor, int64_t lines, int64_t depth,
                       int64_t padding)
    : name_(name),
      factor_(factor),
      lines_(lines),
      depth_(depth),
      rows_(factor.is_depth_major ? lines : depth),
      width_(factor.is_depth_major ? depth : lines),
      pitch_(width_ + padding),
      storage_(buffer(name_ + "_tile", integer_list({rows_ * pitch_}), factor.element.dtype(),
                      "shared.dyn")) {}

// The extents tell pipeline-stages how long the rows are that it may swizzle.
Node FactorTile::allocation() const {
  return seq({make(Allocate::kKind, {storage_.data(), integer_list({rows_, pitch_})}),
              decl_buffer(storage_)});
}

Node FactorTile::index_of(Node line, Node level) const {
  return factor_.is_depth_major ? line * pitch_ + level : level * pitch_ + line;
}

Node FactorTile::at(Node line, Node level) const { return load(storage_, {index_of(line, level)}); }

Node FactorTile::vector_at(const TileOrigin& origin, Node line, Node level) const {
  const auto lanes = static_cast<int>(factor_.vector());
  if (!factor_.is_gathered) return run_at(factor_, origin, line, level, lines_, depth_, lanes);
  Nodes elements;
  for (int lane = 0; lane < lanes; ++lane) {
    const bool is_along = factor_.is_depth_major;
    elements.push_back(element_at(factor_, origin, is_along ? line : line + lane,
                                  is_along ? level + lane : level, lines_, depth_));
  }
  return builder::pick(elements, lanes, std::identity());
}

void FactorTile::fill(builder::Nest& code, const TileOrigin& origin, BlockThreads threads) const {
  const int64_t vector = factor_.vector();
  const int64_t runs = width_ / vector;
  code.unrolled("pass", ceil_div(rows_ * runs, threads.count), [&](Node pass) {
    const Node slot = pass * threads.count + threads.thread;
    const bool is_even = threads.count % runs == 0;
    const Node row = is_even ? pass * (threads.count / runs) + quotient(threads.thread, runs)
                             : quotient(slot, runs);
    const Node column = modulo(is_even ? threads.thread : slot, runs) * vector;
    const Node value =
        factor_.is_depth_major ? vector_at(origin, row, column) : vector_at(origin, column, row);
    code.branch(and_within({}, slot, integer(rows_ * runs), threads.count),
                [&] { code.add(builder::store_lanes(storage_, row * pitch_ + column, value)); });
  });
}

// Each ldmatrix takes 16 lines by 32 bytes as four matrices, whose rows the lanes point to, eight
// lanes to a matrix. A's registers go down the lines first; B's go along the depth first.
Buffer FactorTile::load_fragments(builder::Nest& code, Role role, Node first, int64_t lines,
                                  Node slice, Node lane) const {
  const Buffer fragments =
      code.local_array(name_ + "_fragments", lines / kMmaRows * kFragmentWords, kUInt32);
  const Node low = modulo(quotient(lane, kMatrixRows), 2);
  const Node high = quotient(lane, 2 * kMatrixRows);
  const Node level = (slice * 2 + (role == Role::kLeft ? high : low)) * factor_.vector();
  const Node row = modulo(lane, kMatrixRows);
  const bool is_straight = factor_.is_depth_major;
  code.unrolled("piece", lines / kMmaRows, [&](Node piece) {
    const Node line = first + piece * kMmaRows + (role == Role::kLeft ? low : high) * kMatrixRows;
    const Node index = is_straight ? index_of(line + row, level) : index_of(line, level + row);
    code.add(kinds::cuda::Ldmatrix::make(
        {data_type(dtype()), boolean(!is_straight), integer(kFragmentWords), str(".b16"),
         fragments.data(), piece * kFragmentWords, address_of(storage_, {index}), integer(0)}));
  });
  return fragments;
}

Node mma_of(const Registers& a, const Registers& b, const Registers& sums) {
  return make(
      find_kind("cuda.mma"),
      {data_type(sums.holds), str(fmt::format("m16n8k{}", kMmaDepthBytes / a.holds.bytes())),
       str("row"), str("col"), str(a.holds.name()), str(b.holds.name()), str(sums.holds.name()),
       a.array.data(), a.offset, b.array.data(), b.offset, sums.array.data(), sums.offset,
       boolean(false)});
}

}  // namespace tenon::cuda_schedule
