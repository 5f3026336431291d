// Where a device's part of a loop or of a tensor lies, as integers that its position decides.
#pragma once

#include <functional>

#include "device_mesh/plan/dataflow.hpp"

namespace tenon::device_mesh {

// For one func. Each number is a constant if all devices agree, and else one of the `variables`.
class Geometry {
 public:
  struct Part {
    Node start;
    Node count;
  };

  Geometry(const Mesh& mesh, Node position) : mesh_(mesh), position_(position) {}

  Part part(const std::function<Range(int64_t)>& at_position);

  // Of a symbolic extent, as `Mesh::chunk` cuts it.
  Part chunk(Node extent, const Axes& axes);

  // Of one dimension of a tensor.
  Part part(const Tensor& tensor, const Layouts& layouts, LayoutId layout, size_t dim);

  Nodes variables;
  Nodes values;  // arithmetic on the position and the symbols, which a GPU's host can do too

 private:
  using Column = std::vector<int64_t>;  // a number for each position

  struct Chunk {
    Node extent;
    Axes axes;
    Part part;
  };

  Column column_of(const std::function<int64_t(int64_t)>& at_position) const;
  Node named(std::string_view name, const Column& column);
  Node named(std::string_view name, Node value);

  const Mesh& mesh_;
  Node position_;
  std::map<Column, Node> columns_;
  std::vector<Chunk> chunks_;
};

}  // namespace tenon::device_mesh
