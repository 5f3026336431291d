// Meshes, and which box of a tensor each of their devices holds.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tenon::device_mesh {

using Shape = std::vector<int64_t>;
using Axes = std::vector<int64_t>;  // of a mesh, outermost first
using AxisSet = uint32_t;

constexpr AxisSet only(int64_t axis) { return AxisSet{1} << axis; }

// [start, stop)
struct Range {
  int64_t start = 0;
  int64_t stop = 0;

  [[nodiscard]] int64_t size() const { return std::max<int64_t>(0, stop - start); }
  [[nodiscard]] Range meet(Range other) const {
    return {std::max(start, other.start), std::min(stop, other.stop)};
  }
  friend auto operator<=>(Range, Range) = default;
};

using Box = std::vector<Range>;
using BoxView = std::span<const Range>;

int64_t volume(BoxView box);
int64_t shared_volume(BoxView a, BoxView b);

// A device's position is its row-major place in the grid.
class Mesh {
 public:
  Mesh(Shape grid, std::vector<int64_t> ids);

  [[nodiscard]] int64_t size() const { return std::ssize(devices); }
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  [[nodiscard]] int64_t coordinate(int64_t position, int64_t axis) const {
    return coordinates_[position * rank() + axis];
  }
  [[nodiscard]] int64_t position_of(int64_t device) const;  // -1 if it is not here
  [[nodiscard]] bool agree(int64_t position, int64_t other, AxisSet axes) const;

  // The positions that differ from this one only along these axes, in order.
  [[nodiscard]] std::vector<int64_t> group(int64_t position, AxisSet axes) const;

  // The position's part of a range that each axis in turn cuts into ceiling-sized chunks.
  [[nodiscard]] Range chunk(Range whole, const Axes& axes, int64_t position) const;

  Shape shape;
  std::vector<int64_t> devices;

 private:
  Shape strides_;
  std::vector<int64_t> coordinates_;
  std::vector<int64_t> positions_;
};

// The iterations of a loop that a device runs: those in its chunk of `domain`.
struct Cut {
  Axes axes;
  Range domain;
  Range iterations;
  int64_t scale = 1;  // of the counter, in an index

  [[nodiscard]] Range on(const Mesh& mesh, int64_t position) const {
    return mesh.chunk(domain, axes, position).meet(iterations);
  }
  friend auto operator<=>(const Cut&, const Cut&) = default;
};

// A device's range in one dimension: the values of (the cuts' scaled counters + offset) / divisor,
// further chunked along `axes`. A placement's S[k] has only axes.
struct Span {
  Axes axes;
  std::vector<Cut> cuts;
  Range offset;
  int64_t divisor = 1;
  bool clamps = false;  // an index past an edge stands for the edge

  [[nodiscard]] AxisSet all_axes() const;
  friend auto operator<=>(const Span&, const Span&) = default;
};

struct Layout {
  size_t mesh = 0;
  Shape shape;
  std::vector<Span> spans;
  AxisSet partial = 0;     // the value is the reduction of what the devices along these axes hold
  int32_t reduction = 0;   // a TENON_REDUCE_*
  bool is_window = false;  // the boxes need not tile the tensor, so nothing is sent from it

  static Layout replicated(size_t mesh, const Shape& shape);
  [[nodiscard]] AxisSet cutting_axes() const;
  friend auto operator<=>(const Layout&, const Layout&) = default;
};

using LayoutId = uint32_t;

// Gives equal meshes and equal layouts one number, and keeps their boxes.
class Layouts {
 public:
  size_t add(const Mesh& mesh);
  LayoutId add(const Layout& layout);

  const Layout& operator[](LayoutId id) const { return entries_.at(id).layout; }
  [[nodiscard]] const std::deque<Mesh>& meshes() const { return meshes_; }
  [[nodiscard]] const Mesh& mesh_of(LayoutId id) const { return meshes_[(*this)[id].mesh]; }
  [[nodiscard]] int64_t largest(LayoutId id) const { return entries_[id].largest; }

  // One range for each dimension, position after position.
  [[nodiscard]] BoxView boxes(LayoutId id) const { return entries_[id].boxes; }
  [[nodiscard]] BoxView box(LayoutId id, int64_t position) const {
    const size_t rank = entries_[id].layout.shape.size();
    return boxes(id).subspan(position * rank, rank);
  }

  // As a placement. A `*` marks an axis whose boxes are not the ceiling-sized chunks.
  [[nodiscard]] std::string describe(LayoutId id) const;

 private:
  struct Entry {
    Layout layout;
    std::vector<Range> boxes;
    int64_t largest = 0;
  };

  std::deque<Mesh> meshes_;
  std::deque<Entry> entries_;
  std::map<Layout, LayoutId> ids_;
};

}  // namespace tenon::device_mesh
