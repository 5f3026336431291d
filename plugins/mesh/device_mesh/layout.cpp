#include "device_mesh/layout.hpp"

#include <fmt/core.h>

#include <tenon/draft/collective_reductions.hpp>

namespace tenon::device_mesh {
namespace {

int64_t divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

Range range_of(const Span& span, int64_t extent, const Mesh& mesh, int64_t position) {
  int64_t least = span.offset.start;
  int64_t most = span.offset.stop - 1;
  for (const Cut& cut : span.cuts) {
    const Range counter = cut.on(mesh, position);
    if (counter.size() == 0) return {};
    least += std::min(cut.scale * counter.start, cut.scale * (counter.stop - 1));
    most += std::max(cut.scale * counter.start, cut.scale * (counter.stop - 1));
  }
  least = divide_down(least, span.divisor);
  most = divide_down(most, span.divisor);
  if (span.clamps) {
    least = std::min(least, extent - 1);
    most = std::max<int64_t>(most, 0);
  }
  const Range range = mesh.chunk(Range{least, most + 1}.meet({0, extent}), span.axes, position);
  return range.size() == 0 ? Range() : range;
}

// The span of a placement, if that gives every device the same range.
Span simplest(const Span& span, int64_t extent, const Mesh& mesh) {
  if (span.cuts.size() > 1) return span;
  Span plain{span.cuts.empty() ? Axes() : span.cuts[0].axes, {}, {0, extent}};
  plain.axes.insert(plain.axes.end(), span.axes.begin(), span.axes.end());
  if (plain == span) return span;
  for (const int64_t position : mesh.group(0, span.all_axes())) {
    if (range_of(span, extent, mesh, position) != range_of(plain, extent, mesh, position)) {
      return span;
    }
  }
  return plain;
}

bool is_plain(const Span& span, int64_t extent) { return span == Span{span.axes, {}, {0, extent}}; }

}  // namespace

int64_t volume(BoxView box) { return shared_volume(box, box); }

int64_t shared_volume(BoxView a, BoxView b) {
  int64_t product = 1;
  for (size_t dim = 0; dim < a.size(); ++dim) product *= a[dim].meet(b[dim]).size();
  return product;
}

Mesh::Mesh(Shape grid, std::vector<int64_t> ids)
    : shape(std::move(grid)), devices(std::move(ids)), strides_(shape.size(), 1) {
  for (int64_t axis = rank() - 1; axis > 0; --axis) {
    strides_[axis - 1] = strides_[axis] * shape[axis];
  }
  positions_.assign(*std::max_element(devices.begin(), devices.end()) + 1, -1);
  for (int64_t position = 0; position < size(); ++position) {
    positions_[devices[position]] = position;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      coordinates_.push_back(position / strides_[axis] % shape[axis]);
    }
  }
}

int64_t Mesh::position_of(int64_t device) const {
  return device < std::ssize(positions_) ? positions_[device] : -1;
}

bool Mesh::agree(int64_t position, int64_t other, AxisSet axes) const {
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if ((axes & only(axis)) != 0 && coordinate(position, axis) != coordinate(other, axis)) {
      return false;
    }
  }
  return true;
}

std::vector<int64_t> Mesh::group(int64_t position, AxisSet axes) const {
  std::vector<int64_t> members{position};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if ((axes & only(axis)) == 0) continue;
    std::vector<int64_t> wider;
    for (const int64_t member : members) {
      for (int64_t step = 0; step < shape[axis]; ++step) {
        wider.push_back(member + (step - coordinate(position, axis)) * strides_[axis]);
      }
    }
    members = std::move(wider);
  }
  return members;
}

Range Mesh::chunk(Range whole, const Axes& axes, int64_t position) const {
  for (const int64_t axis : axes) {
    const int64_t size = (whole.size() + shape[axis] - 1) / shape[axis];
    const int64_t start = std::min(whole.start + coordinate(position, axis) * size, whole.stop);
    whole = {start, std::min(start + size, whole.stop)};
  }
  return whole;
}

AxisSet Span::all_axes() const {
  AxisSet set = 0;
  for (const int64_t axis : axes) set |= only(axis);
  for (const Cut& cut : cuts) {
    for (const int64_t axis : cut.axes) set |= only(axis);
  }
  return set;
}

Layout Layout::replicated(size_t mesh, const Shape& shape) {
  Layout layout{mesh, shape, {}};
  for (const int64_t extent : shape) layout.spans.push_back({{}, {}, {0, extent}});
  return layout;
}

AxisSet Layout::cutting_axes() const {
  AxisSet set = 0;
  for (const Span& span : spans) set |= span.all_axes();
  return set;
}

size_t Layouts::add(const Mesh& mesh) {
  for (size_t index = 0; index < meshes_.size(); ++index) {
    if (meshes_[index].shape == mesh.shape && meshes_[index].devices == mesh.devices) return index;
  }
  meshes_.push_back(mesh);
  return meshes_.size() - 1;
}

LayoutId Layouts::add(const Layout& layout) {
  if (const auto known = ids_.find(layout); known != ids_.end()) return known->second;
  const Mesh& mesh = meshes_.at(layout.mesh);
  Entry entry{layout, {}};
  Layout& simple = entry.layout;
  simple.is_window = false;
  AxisSet cutting = 0;  // an axis that cuts two dimensions leaves only a diagonal
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    const Span& span = simple.spans[dim] = simplest(layout.spans[dim], layout.shape[dim], mesh);
    if (!is_plain(span, layout.shape[dim]) || (span.all_axes() & cutting) != 0)
      simple.is_window = layout.is_window;
    cutting |= span.all_axes();
  }
  if (simple.partial == 0) simple.reduction = 0;
  const auto [known, is_new] = ids_.try_emplace(simple, entries_.size());
  const LayoutId id = ids_[layout] = known->second;
  if (!is_new) return id;
  entry.boxes.reserve(mesh.size() * layout.shape.size());
  for (int64_t position = 0; position < mesh.size(); ++position) {
    int64_t elements = 1;
    for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
      entry.boxes.push_back(range_of(simple.spans[dim], layout.shape[dim], mesh, position));
      elements *= entry.boxes.back().size();
    }
    entry.largest = std::max(entry.largest, elements);
  }
  entries_.push_back(std::move(entry));
  return id;
}

std::string Layouts::describe(LayoutId id) const {
  const Layout& layout = (*this)[id];
  std::string text;
  for (int64_t axis = 0; axis < mesh_of(id).rank(); ++axis) {
    std::string item = "R";
    if ((layout.partial & only(axis)) != 0) {
      item = fmt::format("P({})", collective::kReductionNames.at(layout.reduction));
    }
    for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
      if ((layout.spans[dim].all_axes() & only(axis)) == 0) continue;
      item = fmt::format("S[{}]{}", dim, is_plain(layout.spans[dim], layout.shape[dim]) ? "" : "*");
    }
    text += (axis == 0 ? "" : ", ") + item;
  }
  return text;
}

}  // namespace tenon::device_mesh
