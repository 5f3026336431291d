// Makes a graph of a model. An operator that has no translation stays in it as `nn.opaque`, for a
// later pass to take over or report.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/sdk.hpp>

#include <tenon/draft/lacks.hpp>
#include "tflite/builtins.hpp"
#include "tflite/npu.hpp"
#include "tflite/offline_plan.hpp"
#include "tflite/variables.hpp"

namespace tenon::tflite {
namespace {

// Which operators matter: not those whose results are integers that nothing reads, or that have no
// elements, such as the shape of a scalar.
std::vector<bool> find_needed(const Model& model) {
  std::vector<bool> is_read(model.tensors.size());
  for (const int32_t index : model.outputs) is_read[index] = true;
  std::vector<bool> needed(model.operators.size());
  for (auto op = model.operators.rbegin(); op != model.operators.rend(); ++op) {
    const auto matters = [&](int32_t index) {
      const Tensor& tensor = model.tensors[index];
      const std::string_view type = tensor.type.name;
      return (is_read[index] && tensor.elements() != 0) || (type != "int32" && type != "int64");
    };
    needed[op->index] = op->is_custom || op->outputs.empty() || op->name.starts_with("ARG_") ||
                        std::any_of(op->outputs.begin(), op->outputs.end(), matters);
    for (const int32_t index : op->inputs) {
      if (needed[op->index] && index != kAbsentTensor) is_read[index] = true;
    }
  }
  return needed;
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Model& model)
      : model_(model), values_(model.tensors.size()), variables_(model, body_) {}

  // Tensors that the IR cannot hold end the import, so the operators are reported along with them.
  Node build(TenonLocation where) {
    Nodes params;
    for (const int32_t index : model_.inputs) {
      if (can_hold({index})) params.push_back(define(index));
    }
    const std::vector<bool> needed = find_needed(model_);
    try {
      for (const Operator& op : model_.operators) {
        if (needed[op.index]) append(op);
      }
    } catch (const std::runtime_error& fault) {
      // After an operator that is not supported, even a valid model may hold placeholders.
      if (!lacks_an_operator_) throw;
      lacks_.add(fmt::format("what follows from these: {}", fault.what()));
      lacks_.report(where);
    }
    if (!can_hold(model_.outputs) || !is_whole_) lacks_.report(where);
    Nodes results;
    for (const int32_t index : model_.outputs) {
      if (!value(index).is<Var>()) bind(index, value(index));
      results.push_back(value(index));
    }
    variables_.append_writes();
    const Node result = results.size() == 1 ? results.front() : make(Tuple::kKind, results);
    body_.push_back(make(Return::kKind, {result}));
    return make(Graph::kKind, {list(params), seq(body_)}, {{"attrs", edge_attrs()}}, result.type(),
                "main");
  }

 private:
  // For callers: a map for each input and output, which is empty unless it has one scale.
  [[nodiscard]] Node edge_attrs() const {
    Nodes entries;
    bool is_quantized = false;
    for (const auto* side : {&model_.inputs, &model_.outputs}) {
      for (const int32_t index : *side) {
        const Tensor& tensor = model_.tensors[index];
        const bool has_scale = tensor.scales.size() == 1 && tensor.scales[0] > 0 &&
                               type_of(tensor).dtype().is_integer();
        is_quantized = is_quantized || has_scale;
        entries.push_back(has_scale ? map({{"scale", real(tensor.scales[0])},
                                           {"zero_point", integer(tensor.zero_points[0])}})
                                    : map());
      }
    }
    return is_quantized ? map({{"quantization", list(entries)}}) : Node();
  }

  bool can_hold(const std::vector<int32_t>& indices) {
    bool holds = true;
    for (const int32_t index : indices) {
      if (index == kAbsentTensor || model_.tensors[index].unsupported.empty()) continue;
      if (reported_.insert(index).second) lacks_.add(model_.tensors[index].unsupported);
      is_whole_ = holds = false;
    }
    return holds;
  }

  Node define(int32_t index) {
    const Tensor& tensor = model_.tensors[index];
    const Node label = tensor.name.empty() ? Node() : str(tensor.name);
    return values_[index] =
               make(Var::kKind, {}, {{"label", label}}, type_of(tensor), fmt::format("t{}", index));
  }

  void bind(int32_t index, Node value) { body_.push_back(let(define(index), value)); }

  Node value(int32_t index) {
    const Tensor& tensor = model_.tensors[index];
    if (tensor.is_variable) return variables_.read(tensor);
    if (values_[index]) return values_[index];
    // Otherwise its operator was left out, and the import is about to fail.
    return tensor.is_constant() ? values_[index] = blob(type_of(tensor), tensor.data)
                                : define(index);
  }

  void append(const Operator& op) {
    Translator translator(model_, op, [&](int32_t index) { return value(index); });
    try {
      const std::optional<Nodes> special = op.is_for_npu() ? translate_for_npu(translator, model_)
                                                           : variables_.translate(translator);
      bind_results(op, special ? *special : translator.translate(), translator.updated);
    } catch (const Lack& lack) {
      lacks_an_operator_ = true;
      const bool holds_inputs = can_hold(op.inputs);
      // An opaque operator could not hand on what it does to a variable.
      for (const int32_t index : op.inputs) {
        if (index != kAbsentTensor && model_.tensors[index].is_variable) is_whole_ = false;
      }
      if (can_hold(op.outputs) && holds_inputs) append_opaque(op, lack.reason);
      if (!reported(lack.reason)) lacks_.add_operator(op.name, op.is_custom, lack.reason);
    }
  }

  // Whether the reason is just a tensor's, which is listed by itself.
  [[nodiscard]] bool reported(const std::string& reason) const {
    return std::any_of(reported_.begin(), reported_.end(),
                       [&](int32_t index) { return model_.tensors[index].unsupported == reason; });
  }

  void bind_results(const Operator& op, Nodes results, const std::vector<int32_t>& updated) {
    if (results.size() == 1 && results[0].type().is<TupleType>()) {
      const Node tuple = var(fmt::format("results{}", op.index), results[0].type());
      body_.push_back(let(tuple, results[0]));
      results.clear();
      while (results.size() < tuple.type().size()) {
        results.push_back(make(TupleGet::kKind, {tuple, integer(std::ssize(results))}));
      }
    }
    if (results.size() != op.outputs.size() + updated.size()) {
      throw MalformedModel(
          fmt::format("{} cannot have {} outputs", op.describe(), op.outputs.size()));
    }
    auto result = results.begin();
    for (const int32_t index : op.outputs) {
      if (result->is<Blob>()) {
        values_[index] = *result;
      } else if (*result) {
        bind(index, *result);
      }
      ++result;
    }
    for (const int32_t index : updated) variables_.write(model_.tensors[index], *result++);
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
    bind_results(op, {call}, {});
  }

  const Model& model_;
  Nodes values_;  // by tensor index
  Nodes body_;
  Variables variables_;
  Lacks lacks_;
  std::unordered_set<int32_t> reported_;
  bool is_whole_ = true;
  bool lacks_an_operator_ = false;
};

Node read(std::string_view path, std::string_view contents) {
  if (contents.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    throw Error("models of 2 GiB or more are not supported");
  }
  const std::span bytes(reinterpret_cast<const uint8_t*>(contents.data()), contents.size());
  try {
    VerifiedFile file(bytes);
    const Model model = without_vela_quirks(read_model(file));
    if (option("only_buffers").integer() != 0) return tabulate(model, contents);
    return make(Module::kKind, {GraphBuilder(model).build({str(path).handle(), 0, 0})});
  } catch (const MalformedModel& fault) {
    throw Error(fmt::format("not a valid TFLite model: {}", fault.what()));
  }
}

}  // namespace
}  // namespace tenon::tflite

TENON_COMPONENTS(tenon::importer<tenon::tflite::read>("tflite"),
                 tenon::codegen<tenon::tflite::write_offline_plan>("tflite"));
