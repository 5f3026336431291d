// Makes a graph of a model. An operator that has no translation stays in it as `nn.opaque`, for a
// later pass to take over or report.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/sdk.hpp>

#include "builtins.hpp"
#include "offline_plan.hpp"
#include "support/lacks.hpp"

namespace tflite {
namespace {

using namespace tenon;

// Tensors that the IR cannot hold end the import, so the operators are reported along with them.
void check_tensors(const Model& model, TenonLocation where) {
  std::vector<bool> used(model.tensors.size());
  const auto all_supported = [&](const std::vector<int32_t>& indices) {
    bool supported = true;
    for (const int32_t index : indices) {
      if (index == kAbsentTensor) continue;
      used[index] = true;
      supported = supported && model.tensors[index].unsupported.empty();
    }
    return supported;
  };
  support::Lacks lacks;
  for (const Operator& op : model.operators) {
    const bool inputs_supported = all_supported(op.inputs);
    const bool outputs_supported = all_supported(op.outputs);
    if (is_known(op) && !(inputs_supported && outputs_supported)) continue;
    const auto translation = translate(model, op);
    if (const auto* lack = std::get_if<Lack>(&translation)) {
      lacks.add_operator(op.name, op.is_custom, lack->reason);
    }
  }
  all_supported(model.inputs);
  all_supported(model.outputs);
  bool representable = true;
  for (const Tensor& tensor : model.tensors) {
    if (!used[tensor.index] || tensor.unsupported.empty()) continue;
    lacks.add(tensor.unsupported);
    representable = false;
  }
  if (!representable) lacks.report(where);
}

Node type_of(const Tensor& tensor) {
  return tensor_type(integer_list(tensor.shape), DType::parse(tensor.type.name).value());
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Model& model) : model_(model), values_(model.tensors.size()) {}

  Node build() {
    Nodes params;
    for (const int32_t index : model_.inputs) params.push_back(define(index));
    for (const Operator& op : model_.operators) append(op);
    Nodes results;
    for (const int32_t index : model_.outputs) {
      if (!value(index).is<Var>()) bind(index, value(index));
      results.push_back(value(index));
    }
    const Node result = results.size() == 1 ? results.front() : make(Tuple::kKind, results);
    body_.push_back(make(Return::kKind, {result}));
    return make(Graph::kKind, {list(params), seq(body_)}, {}, result.type(), "main");
  }

 private:
  Node define(int32_t index) {
    const Tensor& tensor = model_.tensors[index];
    const Node label = tensor.name.empty() ? Node() : str(tensor.name);
    return values_[index] =
               make(Var::kKind, {}, {{"label", label}}, type_of(tensor), fmt::format("t{}", index));
  }

  void bind(int32_t index, Node value) { body_.push_back(let(define(index), value)); }

  Node value(int32_t index) {
    if (index == kAbsentTensor) return {};
    const Tensor& tensor = model_.tensors[index];
    if (!values_[index]) values_[index] = blob(type_of(tensor), tensor.data);
    return values_[index];
  }

  void append(const Operator& op) {
    const auto translation = translate(model_, op);
    if (const auto* lack = std::get_if<Lack>(&translation)) return append_opaque(op, lack->reason);
    const auto& [kind, inputs, attrs] = std::get<Translation>(translation);
    Nodes operands;
    for (const int32_t index : inputs) operands.push_back(value(index));
    const int32_t output = op.outputs.front();
    const TenonKind number = kind == "reshape" ? Reshape::kKind : find_kind(kind);
    bind(output, make(number, operands, attrs, type_of(model_.tensors[output])));
  }

  // A list with a map for each tensor, which is empty unless the tensor is quantized.
  [[nodiscard]] Node quantization_of(const std::vector<int32_t>& indices) const {
    Nodes entries;
    for (const int32_t index : indices) {
      const Tensor& tensor = model_.tensors[index];
      Nodes scales;
      for (const float scale : tensor.scales) scales.push_back(real(scale));
      entries.push_back(scales.empty() ? map()
                                       : map({{"scales", list(scales)},
                                              {"zero_points", integer_list(tensor.zero_points)},
                                              {"axis", integer(tensor.quantized_axis)}}));
    }
    return list(entries);
  }

  void append_opaque(const Operator& op, const std::string& reason) {
    std::vector<int32_t> present;
    std::vector<int64_t> absent;
    Nodes inputs;
    for (size_t position = 0; position < op.inputs.size(); ++position) {
      if (op.inputs[position] == kAbsentTensor) {
        absent.push_back(static_cast<int64_t>(position));
      } else {
        present.push_back(op.inputs[position]);
        inputs.push_back(value(present.back()));
      }
    }
    const std::vector<uint8_t> table = op.options.detached();
    const std::span<const uint8_t> options = op.is_custom ? op.custom_options : std::span(table);
    const Node options_type = tensor_type(integer_list({std::ssize(options)}), kUInt8);
    const Attrs attrs{{"name", str(op.name)},
                      {"custom", boolean(op.is_custom)},
                      {"options", options.empty() ? Node() : blob(options_type, options)},
                      {"reason", reason.empty() ? Node() : str(reason)},
                      {"absent_inputs", absent.empty() ? Node() : integer_list(absent)},
                      {"input_quantization", quantization_of(present)},
                      {"output_quantization", quantization_of(op.outputs)}};

    Nodes types;
    for (const int32_t index : op.outputs) types.push_back(type_of(model_.tensors[index]));
    const Node type = types.size() == 1 ? types.front() : make(TupleType::kKind, types);
    const Node call = make(find_kind("nn.opaque"), {list(inputs)}, attrs, type);
    if (types.size() == 1) return bind(op.outputs.front(), call);
    const Node tuple = var(fmt::format("results{}", op.index), type);
    body_.push_back(let(tuple, call));
    for (int64_t item = 0; item < std::ssize(types); ++item) {
      bind(op.outputs[item], make(TupleGet::kKind, {tuple, integer(item)}));
    }
  }

  const Model& model_;
  Nodes values_;  // by tensor index
  Nodes body_;
};

Node read(std::string_view path, std::string_view contents) {
  if (contents.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    throw Error("models of 2 GiB or more are not supported");
  }
  // A copy is aligned, as FlatBuffers assumes.
  const std::vector<uint8_t> bytes(contents.begin(), contents.end());
  try {
    VerifiedFile file(bytes);
    const Model model = read_model(file);
    if (option("only_buffers").integer() != 0) return tabulate(model, contents);
    check_tensors(model, {str(path).handle(), 0, 0});
    return make(Module::kKind, {GraphBuilder(model).build()});
  } catch (const MalformedModel& fault) {
    throw Error(fmt::format("not a valid TFLite model: {}", fault.what()));
  }
}

}  // namespace
}  // namespace tflite

TENON_PLUGIN(R"toml(
name = "tflite"
version = "0.1.0"
help = "Reads TensorFlow Lite models."

[importer.tflite]
help = "Makes a graph of nn operators from a .tflite file."
extensions = [".tflite"]
pipeline = "host"
options.float32_product = { type = "bool", default = false, help = "Round input scale times weight scale to float32 in a FULLY_CONNECTED with one weight scale, as older TFLite Micro does." }
options.only_buffers = { type = "bool", default = false, help = "Read only the sizes and lifetimes of the tensors, whatever the operators." }

[codegen.tflite]
help = "Writes the model with an OfflineMemoryAllocation plan for TFLite Micro."
requires = ["planned"]
)toml",
             tenon::importer<tflite::read>("tflite"),
             tenon::codegen<tflite::write_offline_plan>("tflite"));
