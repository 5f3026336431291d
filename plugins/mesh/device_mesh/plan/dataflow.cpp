#include "device_mesh/plan/dataflow.hpp"

#include <fmt/core.h>
#include <tenon/draft/collectives.h>

#include <numeric>
#include <set>
#include <tenon/kind_services.hpp>
#include <tenon/module.hpp>

#include <tenon/draft/extents.hpp>
#include <tenon/draft/kinds/device_mesh.hpp>
#include "device_mesh/annotations.hpp"
#include "device_mesh/plan/made_funcs.hpp"
#include "device_mesh/plan/named_placements.hpp"
#include "device_mesh/plan/opened_funcs.hpp"

namespace tenon::device_mesh {
namespace {

// A tensor, or a tuple. What R.ccl makes of plain tensors differs from device to device: such a
// value is held as a tensor with one more dimension, the first, split over all devices.
struct Value {
  size_t tensor = 0;
  bool is_per_device = false;
  std::vector<Value> items;
};

constexpr const char* kNeedsConstantShape =
    "local views, and R.ccl on plain tensors, need constant shapes; specialize.shapes fixes an "
    "input's";

Shape constant_shape(const Tensor& tensor) {
  if (tensor.formulas) throw Error(kNeedsConstantShape);
  return tensor.shape;
}

Shape stacked(int64_t count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

class GraphReader {
 public:
  GraphReader(Node module, Node placements, Dataflow& flow)
      : module_(module), flow_(flow), named_(placements, first_mesh()) {
    for (const Node function : module) functions_.emplace(function.text(), function);
  }

  void read(Graph graph) {
    size_t param = 0;
    for (const Node variable : graph.params()) {
      const At at(variable.location());
      name_ = label_of(variable);
      const Value input{add_tensor(kind_of(variable.type())), false, {}};
      flow_.tensors.back().param = param++;
      values_[variable] = placed_by_name(variable, placed_as(variable.type(), input));
    }
    for (const Node statement : graph.body()) {
      const At at(statement.location());
      if (statement.is<Return>()) break;
      if (statement.is<Assert>() && flow_.symbols.is_formula(statement[0])) {
        flow_.checks.push_back(statement);
        continue;
      }
      if (!statement.is<Let>())
        throw Error("on a mesh, a graph may only bind values, and assert what its shapes are");
      name_ = label_of(statement[0]);
      const Value bound = value(statement[1]);
      const Node type = statement[0].type();
      values_[statement[0]] = placed_by_name(
          statement[0], equal(type, statement[1].type()) ? bound : placed_as(type, bound));
    }
    named_.require_all_found(graph);
    const Nodes results = results_of(graph);
    const Nodes stated =
        graph.type().is<TupleType>() ? graph.type().operands() : Nodes{graph.type()};
    for (size_t index = 0; index < results.size(); ++index) {
      const At at(graph.body()[graph.body().size() - 1].location());
      const bool is_stated = stated.size() == results.size() && stated[index].is_tensor_type();
      const size_t result = on_first_device(value(results[index]));
      const auto layout = layout_of(is_stated ? stated[index] : results[index].type(), result);
      add({Operation::Type::kResult, {}, {{result, {}, layout}}, {}}).param = param++;
    }
    drop_unused_reshapes();
    assign_meshes();
  }

 private:
  // A kind is a tensor of which only the shape and the dtype count.
  [[nodiscard]] Tensor kind_with(Node extents, DType dtype) const {
    Tensor kind{"", {}, dtype, {}};
    tensors::Extent bytes = dtype.bytes();  // fails if it is too large
    for (const Node extent : extents) {
      if (!flow_.symbols.is_formula(extent))
        throw Error("on a mesh, an extent must follow from the shapes of the inputs");
      if (!extent.is<Int>()) kind.formulas = extents;
      bytes = bytes * kind.shape.emplace_back(flow_.symbols.typical(extent));
    }
    return kind;
  }

  [[nodiscard]] Tensor kind_of(Node type) const {
    if (!type.is_tensor_type() || type.dtype().lanes != 1)
      throw Error("on a mesh, a graph's values must be tensors of scalars, or tuples of them");
    return kind_with(type[0], type.dtype());
  }

  size_t add_tensor(const Tensor& kind) {
    flow_.tensors.push_back({name_, kind.shape, kind.dtype, {}, {}, kind.formulas});
    return flow_.tensors.size() - 1;
  }

  Operation& add(Operation operation) {
    operation.location = current_location();
    for (const Port& port : operation.ports) {
      if (!port.layout) continue;
      const size_t mesh = flow_.layouts[*port.layout].mesh;
      if (operation.mesh.value_or(mesh) != mesh)
        throw Error("a call's shards must lie on one mesh");
      operation.mesh = mesh;
    }
    return flow_.operations.emplace_back(std::move(operation));
  }

  LayoutId layout_at(const Home& home, const Shape& shape) {
    Layout layout = Layout::replicated(flow_.layouts.add(home.mesh), shape);
    layout.reduction = home.placement.reduction;
    for (int64_t axis = 0; axis < home.mesh.rank(); ++axis) {
      const int64_t item = home.placement.items[axis];
      if (item >= std::ssize(shape)) throw Error(fmt::format("the tensor has no axis {}", item));
      if (item >= 0) layout.spans[item].axes.push_back(axis);
      if (item == Placement::kPartial) layout.partial |= only(axis);
    }
    return flow_.layouts.add(layout);
  }

  // Many types say the same, and a mesh may be large.
  const std::optional<Home>& home(Node annotated) {
    const auto [known, is_new] = homes_.try_emplace(
        {annotated.attr("device_mesh").handle(), annotated.attr("placement").handle(),
         annotated.attr("vdevice").handle(), annotated.attr("dst_vdevice").handle()});
    if (is_new) known->second = home_of(module_, annotated);
    if (known->second) flow_.program_places_tensors = true;
    return known->second;
  }

  std::optional<LayoutId> layout_of(Node annotated, size_t tensor) {
    const std::optional<Home>& found = home(annotated);
    return found ? std::optional(layout_at(*found, flow_.tensors[tensor].shape)) : std::nullopt;
  }

  // The bytes of a tensor in one layout, taken as another tensor in another.
  size_t pin(size_t tensor, LayoutId takes, LayoutId gives) {
    Tensor kind = flow_.tensors[tensor];
    if (kind.formulas && kind.shape != flow_.layouts[gives].shape) throw Error(kNeedsConstantShape);
    kind.shape = flow_.layouts[gives].shape;
    const size_t result = add_tensor(kind);
    add({Operation::Type::kPin, {}, {{tensor, {}, takes}, {{}, result, gives}}, {}});
    return result;
  }

  Value placed_as(Node annotated, Value whole) {
    if (annotated.is<TupleType>()) {
      for (size_t index = 0; index < whole.items.size(); ++index) {
        whole.items[index] = placed_as(annotated[index], whole.items[index]);
      }
    }
    if (!home(annotated)) return whole;
    const LayoutId layout = *layout_of(annotated, uniform(whole));
    return {pin(whole.tensor, layout, layout), false, {}};
  }

  Value placed_by_name(Node variable, Value whole) {
    const std::optional<Home> found = named_.find(variable);
    if (!found) return whole;
    const LayoutId layout = layout_at(*found, flow_.tensors[uniform(whole)].shape);
    return {pin(whole.tensor, layout, layout), false, {}};
  }

  static size_t uniform(const Value& value) {
    if (!value.is_per_device) return value.tensor;
    throw Error(
        "this needs a tensor that is one value, but this one differs from device to device");
  }

  // All devices in a row, for R.ccl on plain tensors.
  const Mesh& workers(Node call = {}) {
    const Node stated = call.attr("num_workers");
    flow_.program_places_tensors = true;
    if (!workers_) {
      const Node count = module_.attr("attrs").attr("device_num");
      const Node declared = first_mesh();
      std::vector<int64_t> devices = declared ? mesh_from(declared).devices : Shape();
      if (!declared && !count && !stated)
        throw Error("this needs a device mesh, or the attribute device_num");
      if (!declared) {
        devices.resize(
            std::clamp<int64_t>((count ? count : stated).integer(), 0, kMostDevices + 1));
        std::iota(devices.begin(), devices.end(), 0);
      }
      workers_ = checked_mesh({std::ssize(devices)}, devices);
    }
    if (stated && stated.integer() != workers_->size()) {
      throw Error(
          fmt::format("num_workers is {}, but there are {}", stated.integer(), workers_->size()));
    }
    return *workers_;
  }

  [[nodiscard]] Node first_mesh() const {
    for (const auto& [key, infos] : module_.attr("infos").attrs()) {
      if (infos[0].is<kinds::mesh::DeviceMesh>()) return infos[0];
    }
    return {};
  }

  LayoutId among_workers(const Shape& shape, int64_t item, int32_t reduction = 0) {
    return layout_at({workers(), {{item}, reduction}}, shape);
  }

  LayoutId one_each(const Shape& shape) {
    return among_workers(stacked(workers().size(), shape), 0);
  }

  Shape local_shape(const Value& value) {
    const Shape& shape = flow_.tensors[value.tensor].shape;
    return {shape.begin() + (value.is_per_device ? 1 : 0), shape.end()};
  }

  size_t per_device(const Value& value) {
    if (value.is_per_device) return value.tensor;
    const Shape shape = local_shape(value);
    return pin(value.tensor, among_workers(shape, Placement::kReplicated), one_each(shape));
  }

  size_t on_first_device(const Value& value) {
    if (!value.is_per_device) return value.tensor;
    const Tensor all = flow_.tensors[value.tensor];
    const Buffer source = buffer("all", all.extents(), all.dtype);
    const Func first = elementwise(
        "from_worker0", {source, buffer("first", integer_list(local_shape(value)), all.dtype)},
        [&](Nodes at) {
          at.insert(at.begin(), integer(0));
          return load(source, at);
        });
    return apply(first, {value.tensor});
  }

  size_t replicated(size_t tensor, size_t mesh) {
    const LayoutId layout =
        flow_.layouts.add(Layout::replicated(mesh, flow_.tensors[tensor].shape));
    return pin(tensor, layout, layout);
  }

  Value all_reduce(Node call, const Value& input) {
    const bool averages = call.attr("op_type").text() == "avg";
    const int32_t reduction =
        averages ? TENON_REDUCE_SUM : reduction_named(call.attr("op_type").text());
    const Shape shape = local_shape(input);
    if (call.dtype().is_bool()) throw Error("booleans cannot be reduced");
    const auto stated =
        input.is_per_device ? std::nullopt : layout_of(call[0].type(), input.tensor);
    const LayoutId takes = stated ? *stated : one_each(shape);
    Layout partial =
        stated ? flow_.layouts[*stated] : Layout::replicated(flow_.layouts[takes].mesh, shape);
    const Mesh& mesh = flow_.layouts.mesh_of(takes);
    if (partial.partial != 0 && partial.reduction != reduction) {
      throw Error("op_type is not the reduction that the tensor's placement awaits");
    }
    if (partial.partial == 0) partial.partial = (only(mesh.rank()) - 1) & ~partial.cutting_axes();
    partial.reduction = reduction;
    size_t total =
        pin(stated ? input.tensor : per_device(input), takes, flow_.layouts.add(partial));
    if (averages) {
      total = replicated(total, partial.mesh);
      const Buffer sum = buffer("sum", flow_.tensors[total].extents(), call.dtype());
      const auto count = std::ssize(mesh.group(0, partial.partial));
      total = apply(elementwise("average", {sum, buffer("mean", sum.shape(), call.dtype())},
                                [&](const Nodes& at) { return binary<Div>(load(sum, at), count); }),
                    {total});
    }
    return {replicated(total, partial.mesh), false, {}};
  }

  Value collective(Node call) {
    const std::string_view kind = call.kind_name();
    const Value input = value(call[0]);
    if (kind == "mesh.allreduce") return all_reduce(call, input);
    if (kind == "mesh.replica_to_shard" && call.type().is<kinds::mesh::Dtensor>()) {
      return placed_as(call.type(), input);
    }
    const size_t mesh = flow_.layouts.add(workers(call));
    const Shape shape = constant_shape(kind_of(call.type()));
    if (kind == "mesh.broadcast") return {replicated(on_first_device(input), mesh), false, {}};
    if (kind == "mesh.allgather") {
      const size_t parts = per_device(input);
      return {replicated(pin(parts, one_each(local_shape(input)), among_workers(shape, 0)), mesh),
              false,
              {}};
    }
    const size_t whole = kind == "mesh.scatter" ? on_first_device(input) : uniform(input);
    const LayoutId parts = among_workers(local_shape(input), call.attr("axis").integer());
    return {pin(whole, parts, one_each(shape)), true, {}};
  }

  // Adds the stages. `tensors` has the inputs, and gets each buffer's last contents.
  void run(const Stages& stages, std::vector<std::optional<size_t>>& tensors,
           const std::vector<Tensor>& kinds, const Operation& pattern,
           const std::vector<LayoutId>& fixed = {}) {
    flow_.checks.insert(flow_.checks.end(), stages.checks.begin(), stages.checks.end());
    tensors.resize(stages.buffers.size());
    const auto fresh = [&](size_t slot) {
      const Node view = stages.buffers[slot];
      if (slot < kinds.size()) return add_tensor(kinds[slot]);
      const size_t scratch = add_tensor(kind_with(shape_of(view), view.dtype()));
      flow_.tensors[scratch].name += "." + std::string(view.text());
      return scratch;
    };
    for (const Stage& stage : stages.stages) {
      Operation operation = pattern;
      operation.stage = &stage;
      for (const Operand& operand : stage.operands) {
        const size_t slot =
            std::find(stages.buffers.begin(), stages.buffers.end(), operand.buffer) -
            stages.buffers.begin();
        if (!operand.is_written && !tensors[slot]) {
          throw Error(operand.accesses[0].location(),
                      fmt::format("'{}' is read before it is written", operand.buffer.text()));
        }
        Port& port = operation.ports.emplace_back(Port{tensors[slot], {}, {}});
        if (operand.is_written) port.writes = tensors[slot] = fresh(slot);
        if (!fixed.empty()) port.layout = fixed[slot];
      }
      add(operation);
    }
    for (size_t slot = 0; slot < kinds.size(); ++slot) {
      if (!tensors[slot])
        throw Error(fmt::format("the result '{}' is never written", stages.buffers[slot].text()));
    }
  }

  // For a func made here, whose shapes are those of its tensors.
  size_t apply(Func function, const std::vector<size_t>& inputs) {
    std::vector<Tensor> kinds;
    for (const Node param : function.params())
      kinds.push_back(kind_with(shape_of(param), param.dtype()));
    std::vector<std::optional<size_t>> tensors(inputs.begin(), inputs.end());
    run(global_stages(function, kinds, inputs.size(), {}), tensors, kinds, {});
    return *tensors[inputs.size()];
  }

  const Stages& global_stages(Func callee, const std::vector<Tensor>& kinds, size_t inputs,
                              const Nodes& scalars) {
    Nodes shapes;
    shapes.reserve(kinds.size());
    for (const Tensor& kind : kinds) shapes.push_back(kind.extents());
    const Stages*& known = analysed_[{callee.handle(), inputs}][{list(shapes), list(scalars)}];
    if (known == nullptr)
      known = &flow_.stages.emplace_back(stages_of(callee, shapes, inputs, scalars, flow_.symbols));
    return *known;
  }

  // The results of a call of a func over whole tensors. It is opened first, if it can then be
  // split.
  std::vector<size_t> call_on_whole(Func callee, std::vector<std::optional<size_t>> tensors,
                                    const std::vector<Tensor>& kinds, const Nodes& scalars,
                                    const Operation& pattern) {
    const auto [known, is_new] = opened_.try_emplace(callee);
    if (is_new) known->second = opened(callee, flow_.keeps_constants);
    const OpenedFunc& open = known->second;
    const size_t input_count = tensors.size();
    std::vector<Tensor> seen;  // the kinds, as the opened func has them
    for (const Node blob : open.constants) seen.push_back(kind_of(blob.type()));
    for (const Tensor& kind : kinds) {
      const Node param = open.function.params()[seen.size()];
      seen.push_back(kind);
      if (std::ranges::count(open.views, param) != 0)
        seen.back() = kind_with(shape_of(param), kind.dtype);
    }
    size_t first = open.constants.size();
    const Stages* stages = &global_stages(open.function, seen, first + input_count, scalars);
    if (!stages->stages.empty() && stages->stages[0].callee) {
      first = 0;
      seen = kinds;
      stages = &global_stages(callee, kinds, input_count, scalars);
    }
    for (size_t index = 0; index < input_count; ++index)
      tensors[index] = reshaped(*tensors[index], seen[first + index]);
    for (size_t index = first; index-- > 0;)
      tensors.insert(tensors.begin(), value(open.constants[index]).tensor);
    run(*stages, tensors, seen, pattern);
    std::vector<size_t> results;
    for (size_t slot = input_count; slot < kinds.size(); ++slot)
      results.push_back(reshaped(*tensors[first + slot], kinds[slot]));
    return results;
  }

  Value call(Node node) {
    const Func callee(functions_.at(node[0].text()));
    const Nodes scalars = node[2].operands();
    if (!std::ranges::all_of(scalars, [&](Node each) { return flow_.symbols.is_formula(each); }))
      throw Error("on a mesh, tir_vars must follow from the shapes of the inputs");
    std::vector<Value> inputs;
    Nodes types;
    Operation pattern;
    for (const Node argument : node[1]) {
      pattern.hides_first_dim |= inputs.emplace_back(value(argument)).is_per_device;
      types.push_back(argument.type());
    }
    for (const Node type :
         node.type().is<TupleType>() ? node.type().operands() : Nodes{node.type()}) {
      types.push_back(type);
      if (home(type)) pattern.mesh = flow_.layouts.add(home(type)->mesh);
    }
    const bool is_local = node.is<kinds::mesh::CallTirLocalView>();
    if (is_local && !pattern.mesh)
      throw Error("call_tir_local_view needs an R.DTensor as its result");
    std::vector<std::optional<size_t>> tensors;
    std::vector<Tensor> kinds;
    std::vector<LayoutId> fixed;
    for (const Node type : types) {
      Tensor& kind = kinds.emplace_back(kind_of(type));
      if (pattern.hides_first_dim) {
        kind.shape = flow_.layouts[fixed.emplace_back(one_each(constant_shape(kind)))].shape;
      } else if (is_local) {
        const Shape shape = constant_shape(kind);
        fixed.push_back(home(type) ? layout_at(*home(type), shape)
                                   : flow_.layouts.add(Layout::replicated(*pattern.mesh, shape)));
      }
    }
    tensors.reserve(inputs.size());
    for (const Value& input : inputs)
      tensors.emplace_back(pattern.hides_first_dim ? per_device(input) : input.tensor);
    std::vector<size_t> outputs;
    if (fixed.empty()) {
      outputs = call_on_whole(callee, tensors, kinds, scalars, pattern);
    } else {
      run(flow_.stages.emplace_back(as_one_stage(callee, kinds.size(), inputs.size(), scalars)),
          tensors, kinds, pattern, fixed);
      for (size_t slot = inputs.size(); slot < kinds.size(); ++slot)
        outputs.push_back(*tensors[slot]);
    }
    Value results;
    for (const size_t output : outputs) {
      const Node type = types[inputs.size() + results.items.size()];
      results.items.push_back(placed_as(type, {output, pattern.hides_first_dim, {}}));
    }
    return node.type().is<TupleType>() ? results : results.items[0];
  }

  Value constant(Node blob) {
    const size_t tensor = add_tensor(kind_of(blob.type()));
    flow_.tensors[tensor].name += ".constant";
    flow_.tensors[tensor].constant = blob;
    return {tensor, false, {}};
  }

  Value reshape(Node node) {
    const Value input = value(node[0]);
    const Tensor kind = kind_of(node.type());
    if (!input.is_per_device)
      return placed_as(node.type(), {reshaped(input.tensor, kind), false, {}});
    const LayoutId gives = one_each(constant_shape(kind));
    return {pin(input.tensor, one_each(local_shape(input)), gives), true, {}};
  }

  // A reshape of a reshape starts from the first one's source, so layers that all take their
  // tensors flat copy nothing in between.
  size_t reshaped(size_t tensor, const Tensor& kind) {
    const Node shape = kind.extents();
    if (are_always_equal(flow_.tensors[tensor].extents(), shape)) return tensor;
    if (const auto known = reshaped_from_.find(tensor); known != reshaped_from_.end())
      tensor = known->second;
    const Tensor source = flow_.tensors[tensor];
    if (are_always_equal(source.extents(), shape)) return tensor;
    if (source.constant && !kind.formulas) {
      const Node type = tensor_type(shape, source.dtype);
      return constant(make(Blob::kKind, {}, {}, type, source.constant.text())).tensor;
    }
    const Node had = count_of(source.extents().operands());
    const Node has = count_of(shape.operands());
    if (!are_always_equal(had, has)) {
      const std::string message = fmt::format("'{}' is reshaped to another size", source.name);
      flow_.checks.push_back(make(Assert::kKind, {binary<Eq>(had, has), str(message)}));
    }
    const size_t result = apply(reshaping(source.extents(), shape, source.dtype), {tensor});
    reshaped_from_[result] = tensor;
    return result;
  }

  void drop_unused_reshapes() {
    std::set<size_t> used;
    for (const Operation& operation : flow_.operations) {
      for (const Port& port : operation.ports) {
        if (port.reads) used.insert(*port.reads);
      }
    }
    std::erase_if(flow_.operations, [&](const Operation& operation) {
      return std::ranges::any_of(operation.ports, [&](const Port& port) {
        return port.writes && reshaped_from_.contains(*port.writes) && !used.contains(*port.writes);
      });
    });
  }

  Value value(Node node) {
    const At at(node.location());
    if (const auto known = values_.find(node); known != values_.end()) return known->second;
    const std::string_view kind = node.kind_name();
    if (node.is<Blob>()) return values_[node] = constant(node);
    if (node.is<TupleGet>()) return value(node[0]).items.at(node[1].integer());
    if (node.is<Reshape>()) return reshape(node);
    if (node.is<CallTir>() || kind.starts_with("mesh.call_tir")) return call(node);
    if (node.is<Tuple>()) {
      Value tuple;
      for (const Node item : node) tuple.items.push_back(value(item));
      return tuple;
    }
    if (kind == "mesh.const") return placed_as(node.type(), value(node[0]));
    if (kind.starts_with("mesh."))
      return home(node) ? placed_as(node, value(node[0])) : collective(node);
    const Node expanded = node.kind() >= TENON_CORE_KIND_COUNT ? expand(node) : Node();
    if (expanded && expanded.kind() != node.kind()) return value(expanded);
    throw Error(
        fmt::format("'{}' cannot be sharded: an earlier pass must turn it into call_tir", kind));
  }

  // An operation runs where its results are declared, else where its inputs are, else where its
  // results are next needed.
  void assign_meshes() {
    std::vector<std::optional<size_t>> meshes(flow_.tensors.size());
    const auto spread = [&](Operation& operation, auto from, auto to) {
      for (const Port& port : operation.ports) {
        if (port.*from && !operation.mesh) operation.mesh = meshes[*(port.*from)];
      }
      for (const Port& port : operation.ports) {
        if (port.*to && !meshes[*(port.*to)]) meshes[*(port.*to)] = operation.mesh;
      }
    };
    std::vector<Operation>& operations = flow_.operations;
    for (Operation& operation : operations) spread(operation, &Port::reads, &Port::writes);
    for (size_t index = operations.size(); index-- > 0;)
      spread(operations[index], &Port::writes, &Port::reads);
    for (Operation& operation : operations) {
      spread(operation, &Port::reads, &Port::writes);
      if (operation.mesh) continue;
      const Node declared = first_mesh();
      operation.mesh = flow_.layouts.add(declared ? mesh_from(declared) : Mesh({1}, {0}));
    }
  }

  Node module_;
  Dataflow& flow_;
  NamedPlacements named_;
  std::unordered_map<Node, OpenedFunc> opened_;
  std::unordered_map<size_t, size_t> reshaped_from_;
  std::string name_;  // of the variable being bound
  std::unordered_map<std::string_view, Node> functions_;
  std::unordered_map<Node, Value> values_;
  std::map<std::array<TenonNode, 4>, std::optional<Home>> homes_;
  // By callee and count of inputs, and then by the shapes and the scalars.
  std::map<std::pair<TenonNode, size_t>, std::map<Nodes, const Stages*, tensors::ByStructure>>
      analysed_;
  std::optional<Mesh> workers_;
};

}  // namespace

void read_dataflow(Node module, Node placements, Node typical, Dataflow& flow) {
  const Graph graph(entry_of(module));
  if (!graph)
    throw Error(entry_of(module).location(), "only an entry that is an R.function can be sharded");
  flow.symbols = Symbols(graph, typical);
  GraphReader(module, placements, flow).read(graph);
}

}  // namespace tenon::device_mesh
