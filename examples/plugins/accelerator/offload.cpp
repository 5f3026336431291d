// A back end for part of a model. It hands float convolutions, and the custom operator AcmeSwish,
// to a made-up accelerator: each becomes a call of the driver with a blob and pool-planned scratch.
// All else in the model is left to the rest of the pipeline.
#include <string>
#include <tenon/sdk.hpp>

#include "command.h"

namespace {

using namespace tenon;

struct Job {
  std::string function;
  std::string blob;
  Node input;
  int64_t scratch_floats = 1;
};

template <typename Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::optional<Job> convolution(Node node) {
  const Node filter = node[1];
  const Node bias = node[2];
  const std::string_view activation = node.attr("activation").text();
  const bool is_plain = node.attr("dilations").integers() == std::vector<int64_t>{1, 1} &&
                        shape_of(filter)[3] == shape_of(node[0])[3];
  if (node.dtype() != kFloat32 || !filter.is<Blob>() || !bias.is<Blob>() || !is_plain ||
      (activation != "none" && activation != "relu")) {
    remark(node.location(), "the accelerator does not take this form of convolution");
    return std::nullopt;
  }
  const auto copy = [](auto& to, Node from, size_t first = 0) {
    for (int32_t& field : to) field = static_cast<int32_t>(from[first++].integer());
  };
  AcmeConvolution header{};
  copy(header.input, shape_of(node[0]));
  copy(header.output, shape_of(node));
  copy(header.window, shape_of(filter), 1);
  copy(header.strides, node.attr("strides"));
  copy(header.padding, node.attr("padding"));
  header.has_relu = activation == "relu";
  return Job{"acme_convolve", bytes_of(header).append(filter.text()).append(bias.text()), node[0],
             header.window[0] * header.window[1] * header.input[3]};
}

std::optional<Job> job_for(Node node) {
  if (node.kind_name() == "nn.conv2d") return convolution(node);
  if (node.kind_name() != "nn.opaque" || node.attr("name").text() != "AcmeSwish")
    return std::nullopt;
  if (node.dtype() != kFloat32) throw Error(node.location(), "AcmeSwish takes only float32");
  int32_t count = 1;
  for (const int64_t extent : shape_of(node).integers()) count *= static_cast<int32_t>(extent);
  return Job{"acme_swish", bytes_of(count), node[0][0]};
}

Node calling_func(const std::string& name, const Job& job, Node result) {
  const Buffer input = buffer("input", shape_of(job.input), kFloat32);
  const Buffer output = buffer("output", shape_of(result), kFloat32);
  const Node command = var("command", pointer_type(kInt32));
  const Node scratch = var("scratch", pointer_type(kFloat32));
  const Node words = tensor_type(integer_list({std::ssize(job.blob) / 4}), kInt32);
  const Node body = seq({
      make(AllocateConst::kKind, {command, blob(words, std::span<const char>(job.blob))}),
      make(Allocate::kKind, {scratch, integer_list({job.scratch_floats})}),
      evaluate(make(CallExtern::kKind,
                    {str(job.function), command, input.data(), output.data(), scratch}, {},
                    data_type(kVoid))),
  });
  return make(Func::kKind, {list({input, output}), body}, {{"hidden", boolean(true)}}, {}, name);
}

Node offload(Node module) {
  Nodes added;
  Nodes functions =
      rewrite(module, [&](Node node) {
        const std::optional<Job> job = job_for(node);
        if (!job) return node;
        const std::string name = "offloaded_" + std::to_string(added.size());
        added.push_back(calling_func(name, *job, node));
        return make(CallTir::kKind, {global(name), list({job->input})}, {}, node.type());
      }).operands();
  metric("acme.operators", static_cast<double>(added.size()));
  functions.insert(functions.end(), added.begin(), added.end());
  return module.with_operands(functions);
}

}  // namespace

TENON_PLUGIN(R"(
name = "acme"
version = "1.0.0"
help = "An example of a back end for part of a model."

[pass.acme-offload]
help = "Hands convolutions and AcmeSwish to the accelerator."
)",
             tenon::pass<offload>("acme-offload"));
