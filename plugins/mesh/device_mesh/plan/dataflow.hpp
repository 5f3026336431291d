// The entry graph as operations on tensors, each of which has yet to get a layout.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <tenon/sdk.hpp>
#include <vector>

#include "device_mesh/layout.hpp"
#include "device_mesh/plan/stages.hpp"

namespace tenon::device_mesh {

struct Tensor {
  std::string name;
  Shape shape;  // with the symbols at their typical values
  DType dtype;
  std::optional<size_t> param;  // of an input that may be loaded in any layout
  Node constant{};              // the blob of one whose contents are known
  Node formulas{};              // its extents, if any is symbolic

  [[nodiscard]] Node extents() const { return formulas ? formulas : integer_list(shape); }
  [[nodiscard]] bool is_loaded() const { return param || constant; }
};

// One operand of an operation. One that is updated in place both reads and writes a tensor.
struct Port {
  std::optional<size_t> reads;
  std::optional<size_t> writes;
  std::optional<LayoutId> layout;  // if it is not the planner's to choose
};

struct Operation {
  enum class Type {
    kCompute,  // a port for each of the stage's operands
    kPin,      // gives the bytes that its first port reads, as they are, through its second
    kResult
  };

  Type type = Type::kCompute;
  TenonLocation location{};
  std::vector<Port> ports;
  std::optional<size_t> mesh;
  const Stage* stage = nullptr;
  bool hides_first_dim = false;  // which counts the devices
  size_t param = 0;              // of a result
};

struct Dataflow {
  Layouts layouts;
  Symbols symbols;
  Nodes checks;  // asserts about the symbols
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;  // in order; each has a mesh
  std::deque<Stages> stages;
  bool program_places_tensors = false;

  // Whether devices keep their shares of the constants, or copy them afresh in each run.
  bool keeps_constants = true;
};

// `placements` are texts NAME=PLACEMENT, for the first mesh, and `typical` is for `Symbols`.
void read_dataflow(Node module, Node placements, Node typical, Dataflow& flow);

}  // namespace tenon::device_mesh
