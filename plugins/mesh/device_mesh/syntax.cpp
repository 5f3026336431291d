// Reads and prints the calls whose result's type follows from their arguments.
#include <fmt/core.h>

#include <tenon/scalars.hpp>

#include <tenon/draft/kinds/device_mesh.hpp>
#include "device_mesh/annotations.hpp"

namespace tenon::device_mesh {
namespace {

TenonKind kind_spelled(std::string_view spelling) {
  TenonKind kind = TENON_CORE_KIND_COUNT;
  while (from_abi(kind_info(kind)->spellings) != spelling) ++kind;
  return kind;
}

// The arguments in the order of the names; none where one is left out.
Nodes match_arguments(std::string_view spelling, Node call,
                      const std::vector<std::string_view>& names) {
  if (call.size() > names.size()) {
    throw Error(fmt::format("{} takes at most {} arguments", spelling, names.size()));
  }
  Nodes values = call.operands();
  values.resize(names.size());
  for (const auto& [key, value] : call.attrs()) {
    const auto position = std::find(names.begin(), names.end(), key) - names.begin();
    if (position == std::ssize(names) || values[position]) {
      throw Error(fmt::format("{} has no further argument '{}'", spelling, key));
    }
    values[position] = value;
  }
  return values;
}

void append_elements(Node value, DType dtype, std::string& bytes) {
  if (value.is<List>()) {
    for (const Node item : value) append_elements(item, dtype, bytes);
    return;
  }
  if (!value.is<Int>() && !(value.is<Float>() && dtype.is_float())) {
    throw Error(fmt::format("the constant must hold numbers of {}", dtype.name()));
  }
  if (value.is<Float>() && value.dtype().bits < dtype.bits) {
    throw Error("write the value as R.const(..., \"float64\"), so that it keeps its digits");
  }
  int64_t bits = dtype.wrap(value.integer());
  if (dtype.is_float()) {
    store_float(&bits, dtype,
                value.is<Int>() ? static_cast<double>(value.integer()) : value.real());
  }
  bytes.append(reinterpret_cast<const char*>(&bits), dtype.bytes());
}

Node parse_constant(TenonKind kind, const Nodes& arguments) {
  const Node type = arguments[1];
  if (!type.is<kinds::mesh::Dtensor>()) throw Error("R.dist.const needs an R.DTensor as its type");
  std::string bytes(arguments[0].text());
  if (!arguments[0].is<Blob>()) {
    append_elements(arguments[0], type.dtype(), bytes);
  } else if (arguments[0].dtype() != type.dtype()) {
    throw Error(fmt::format("the constant must hold {}", type.dtype().name()));
  }
  return make(kind, {make(Blob::kKind, {}, {}, tensor_type(type[0], type.dtype()), bytes)}, {},
              type);
}

Node placed(Node type, Node mesh, Node placement) {
  return make(find_kind("mesh.dtensor"), {type[0], type[1]},
              {{"device_mesh", mesh}, {"placement", placement}});
}

Node type_of_part(Node call, Node type) {
  const int64_t workers = call.attr("num_workers").integer();
  const int64_t axis = call.attr("axis").integer();
  const Node extent = type[0][axis];
  if (workers < 1 || workers > kMostDevices) throw Error("num_workers must be a count of devices");
  if (!extent) throw Error(fmt::format("the tensor has no axis {}", axis));
  const bool is_distributed = type.is<kinds::mesh::Dtensor>();
  if (is_distributed && call.is<kinds::mesh::ReplicaToShard>()) {
    return type.with_attr("placement", str(fmt::format("S[{}]", axis)));
  }
  if (is_distributed) throw Error("this takes a plain tensor; R.dist.redistribute moves a DTensor");
  if (call.is<kinds::mesh::Allgather>()) {
    return type.with_operand(0, type[0].with_operand(axis, extent * workers));
  }
  if (!extent.is<Int>() || extent.integer() % workers != 0) {
    throw Error(fmt::format("axis {} does not fall into {} equal parts", axis, workers));
  }
  return type.with_operand(
      0, type[0].with_operand(axis, integer(extent.integer() / workers, extent.dtype())));
}

Node result_type(Node call) {
  const Node type = call[0].type();
  const std::string_view kind = call.kind_name();
  if (!type.is_tensor_type()) throw Error("the first argument must be a tensor");
  if (kind == "mesh.redistribute") {
    return placed(type, call.attr("device_mesh"), call.attr("placement"));
  }
  if (kind == "mesh.to_vdevice") {
    return tensor_type(type[0], type.dtype()).with_attr("vdevice", call.attr("dst_vdevice"));
  }
  if (kind != "mesh.allreduce") return type_of_part(call, type);
  if (call.attr("op_type").text() != "avg") reduction_named(call.attr("op_type").text());
  if (!type.is<kinds::mesh::Dtensor>()) return type;
  std::string everywhere = "R";
  const size_t axes = Placement::parse(type.attr("placement").text()).items.size();
  for (size_t axis = 1; axis < axes; ++axis) everywhere += ", R";
  return type.with_attr("placement", str(everywhere));
}

}  // namespace

Node parse_call(std::string_view spelling, Node arguments) {
  const TenonKind kind = kind_spelled(spelling);
  if (spelling == "R.dist.const") {
    return parse_constant(kind, match_arguments(spelling, arguments, {"value", "struct_info"}));
  }
  const std::span<const TenonField> fields = fields_of(*kind_info(kind));
  std::vector<std::string_view> names;
  for (const TenonField& field : fields) names.push_back(from_abi(field.name));
  const Nodes values = match_arguments(spelling, arguments, names);
  Draft call(kind);
  call.operands = {values[0]};
  for (size_t index = 0; index < names.size(); ++index) {
    if (!values[index] && fields[index].fallback == 0) {
      throw Error(fmt::format("{} needs the argument '{}'", spelling, names[index]));
    }
    if (index > 0 && values[index]) call.attrs.emplace_back(names[index], values[index]);
  }
  call.type = values[0].type();
  call.type = result_type(call.make());
  return call.make();
}

Node print_call(Node node) {
  if (node.is<kinds::mesh::Const>()) return list({node[0], node.type()});
  Attrs keywords;
  for (const TenonField& field : fields_of(node.info()).subspan(1)) {
    const Node value = node.attr(from_abi(field.name));
    if (value != Node(field.fallback)) keywords.emplace_back(from_abi(field.name), value);
  }
  return make(List::kKind, {node[0]}, keywords);
}

}  // namespace tenon::device_mesh
