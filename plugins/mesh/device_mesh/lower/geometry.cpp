#include "device_mesh/lower/geometry.hpp"

#include <tenon/draft/builder.hpp>

namespace tenon::device_mesh {
namespace {

using builder::wide;
using Numbers = std::span<const int64_t>;

// The numbers are those at `first` and the indices after it. Those in equal steps make one term.
Node piecewise(Numbers numbers, Node index, int64_t first) {
  std::vector<int64_t> starts{0};
  for (int64_t at = 2; at < std::ssize(numbers); ++at) {
    const int64_t start = starts.back();
    if (numbers[at] - numbers[at - 1] != numbers[start + 1] - numbers[start]) starts.push_back(at);
  }
  // Two numbers alone stay two constants, so that their bounds are known.
  if (numbers.size() == 2 && numbers[0] != 0 && numbers[0] != numbers[1]) starts.push_back(1);
  if (starts.size() == 1) {
    const int64_t step = numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
    return step == 0 ? wide(numbers[0]) : index * step + (numbers[0] - step * first);
  }
  const int64_t half = starts[starts.size() / 2];
  return make(Select::kKind,
              {binary<Lt>(index, first + half), piecewise(numbers.first(half), index, first),
               piecewise(numbers.subspan(half), index, first + half)});
}

// An axis of the mesh that does not matter makes the column repeat, as a whole or number by number.
Node formula_for(const std::vector<int64_t>& column, Node position) {
  const int64_t size = std::ssize(column);
  const auto repeats = [&](int64_t period, int64_t run) {
    if (size % period != 0 || period % run != 0) return false;
    for (int64_t at = 0; at < size; ++at) {
      if (column[at] != column[at % period / run * run]) return false;
    }
    return true;
  };
  int64_t period = 1;
  while (!repeats(period, 1)) ++period;
  int64_t run = period;
  while (!repeats(period, run)) --run;
  std::vector<int64_t> numbers;
  for (int64_t at = 0; at < period; at += run) numbers.push_back(column[at]);
  const Node within = binary<FloorMod>(position, period);
  return piecewise(numbers, run == 1 ? within : binary<FloorDiv>(within, run), 0);
}

}  // namespace

Geometry::Column Geometry::column_of(const std::function<int64_t(int64_t)>& at_position) const {
  Column column(mesh_.size());
  for (int64_t position = 0; position < mesh_.size(); ++position)
    column[position] = at_position(position);
  return column;
}

Node Geometry::named(std::string_view name, Node value) {
  if (value.is<Int>()) return value;
  values.push_back(value);
  return variables.emplace_back(var(name, kInt64));
}

Node Geometry::named(std::string_view name, const Column& column) {
  if (std::ranges::count(column, column[0]) == mesh_.size()) return wide(column[0]);
  Node& known = columns_[column];
  if (!known) known = named(name, formula_for(column, position_));
  return known;
}

Geometry::Part Geometry::part(const std::function<Range(int64_t)>& at_position) {
  const auto start_at = [&](int64_t position) {
    const Range range = at_position(position);
    return range.size() == 0 ? 0 : range.start;
  };
  const auto count_at = [&](int64_t position) { return at_position(position).size(); };
  return {named("start", column_of(start_at)), named("count", column_of(count_at))};
}

Geometry::Part Geometry::chunk(Node extent, const Axes& axes) {
  if (axes.empty()) return {wide(0), cast(kInt64, extent)};
  for (const Chunk& known : chunks_) {
    if (known.axes == axes && are_always_equal(known.extent, extent)) return known.part;
  }
  Node start = wide(0);
  Node count = binary<Max>(cast(kInt64, extent), 0);
  for (const int64_t axis : axes) {
    const Column coordinates = column_of([&](int64_t at) { return mesh_.coordinate(at, axis); });
    const Node size = binary<FloorDiv>(count + (mesh_.shape[axis] - 1), mesh_.shape[axis]);
    const Node skipped = binary<Min>(formula_for(coordinates, position_) * size, count);
    start = start + skipped;
    count = binary<Min>(size, count - skipped);
  }
  chunks_.push_back({extent, axes, {named("start", start), named("count", count)}});
  return chunks_.back().part;
}

Geometry::Part Geometry::part(const Tensor& tensor, const Layouts& layouts, LayoutId layout,
                              size_t dim) {
  if (tensor.formulas && !tensor.formulas[dim].is<Int>())
    return chunk(tensor.formulas[dim], layouts[layout].spans[dim].axes);
  return part([&](int64_t position) { return layouts.box(layout, position)[dim]; });
}

}  // namespace tenon::device_mesh
