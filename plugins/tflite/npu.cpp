#include "npu.hpp"

#include <fmt/core.h>

#include "support/tflite/fields.hpp"

namespace tflite {

using namespace tenon;

Nodes translate_for_npu(Translator& it) {
  using namespace vela_input;
  for (const size_t position : {commands, constants, scratch, fast_scratch}) {
    if (!it.has_input(position) || it.input(position).type.bytes != 1)
      it.malformed("lacks its commands, constants or scratch");
  }
  if (!it.input(commands).is_constant()) it.malformed("has no commands");
  if (it.op.outputs.empty()) it.malformed("has no outputs");
  const auto arena_offset = [&](const Tensor& tensor) {
    if (tensor.arena_offset < 0) {
      it.malformed(
          fmt::format("needs {} in the arena plan, OfflineMemoryAllocation, which lacks it",
                      tensor.describe()));
    }
    return tensor.arena_offset;
  };
  const auto offset_of = [&](const Tensor& tensor) {
    if (!tensor.unsupported.empty()) throw Lack{tensor.unsupported};
    return arena_offset(tensor) - arena_offset(it.input(scratch));
  };

  Nodes inputs;
  Shape input_offsets;
  std::vector<const Tensor*> results;
  results.reserve(it.op.outputs.size());
  for (size_t position = 0; position < it.op.outputs.size(); ++position) {
    results.push_back(&it.output(position));
  }
  for (size_t position = first_tensor; position < it.op.inputs.size(); ++position) {
    const Tensor& tensor = it.input(position);
    input_offsets.push_back(offset_of(tensor));
    inputs.push_back(it.value(position));
    if (!tensor.is_variable) continue;
    results.push_back(&tensor);
    it.updated.push_back(tensor.index);
  }
  Nodes types;
  Shape output_offsets;
  for (const Tensor* const result : results) {
    output_offsets.push_back(offset_of(*result));
    types.push_back(type_of(*result));
  }
  it.set("file_offset", integer(it.input(commands).file_offset));
  it.set("input_offsets", integer_list(input_offsets));
  it.set("output_offsets", integer_list(output_offsets));
  it.set("scratch_bytes", integer(it.input(scratch).elements()));
  it.set("fast_scratch_bytes", integer(it.input(fast_scratch).elements()));
  return {it.make("npu.ethos_u",
                  {it.value(commands),
                   it.input(constants).is_constant() ? it.value(constants) : Node(), list(inputs)},
                  types.size() == 1 ? types[0] : make(TupleType::kKind, types))};
}

}  // namespace tflite
