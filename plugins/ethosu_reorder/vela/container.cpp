#include "ethosu_reorder/vela/container.hpp"

#include <fmt/core.h>

#include <tenon/call.hpp>

#include "ethosu_reorder/vela/footprint.hpp"
#include "support/tflite/fields.hpp"
#include "support/tflite/model.hpp"
#include "support/tflite/patch.hpp"

namespace tenon::ethosu {
namespace {

using tflite::MalformedModel;
using tflite::VerifiedTable;

namespace vela_input = tflite::vela_input;

// Gives `work` an aligned copy of the file, and reports a malformed model as the user's error.
template <typename Work>
auto with_bytes(std::string_view file, Work&& work) {
  if (file.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error("the model has 2 GiB or more");
  std::vector<uint8_t> bytes(file.begin(), file.end());
  try {
    return work(bytes);
  } catch (const MalformedModel& fault) {
    throw Error(fmt::format("not a valid TFLite model: {}; the file ends at byte offset {}",
                            fault.what(), file.size()));
  }
}

class Reader {
 public:
  explicit Reader(const std::vector<uint8_t>& bytes)
      : file_(bytes), model_(tflite::read_model(file_)) {
    const auto root = VerifiedTable::root(file_, "the model's header");
    const auto graphs = root.tables(tflite::model_field::subgraphs, "a subgraph");
    if (graphs.size() > 1) {
      remark({}, "only the main subgraph is read; NPU operators in the others stay as they are");
    }
    tensors_ = graphs[0].tables(tflite::subgraph_field::tensors, "a tensor");
  }

  std::vector<NpuOperator> run() {
    std::vector<NpuOperator> found;
    for (const tflite::Operator& op : model_.operators) {
      if (op.is_for_npu()) found.push_back(read_operator(op));
    }
    if (found.empty())
      throw Error("this model has no ethos-u operator; compile it with Vela first");
    return found;
  }

 private:
  [[nodiscard]] int64_t bytes_of(int tensor) const {
    // Of a type without whole bytes, no element takes more than this.
    constexpr int kWidest = 16;
    const int element = model_.tensors[tensor].type.bytes;
    return model_.tensors[tensor].elements() * (element != 0 ? element : kWidest);
  }

  [[nodiscard]] size_t offset_of(const uint8_t* byte) const { return byte - file_.bytes().data(); }

  [[nodiscard]] size_t extent_offset(int index) const {
    const tflite::Tensor& tensor = model_.tensors[index];
    if (tensor.shape.size() != 1 || tensor.type.bytes != 1)
      throw Error(fmt::format("{} should be a row of bytes", tensor.describe()));
    return offset_of(tensors_[index].bytes(tflite::tensor_field::shape).data());
  }

  [[nodiscard]] int64_t arena_offset(int tensor) const {
    return model_.tensors[tensor].arena_offset;
  }

  [[nodiscard]] Spans live_after(const tflite::Operator& op) const {
    std::vector<bool> exists(tensors_.size());
    std::vector<bool> is_needed(tensors_.size());
    for (const int tensor : model_.inputs) exists[tensor] = true;
    for (const int tensor : model_.outputs) is_needed[tensor] = true;
    for (const int tensor : op.outputs) is_needed[tensor] = true;
    for (const tflite::Operator& each : model_.operators) {
      for (const int tensor : each.index <= op.index ? each.outputs : each.inputs) {
        if (tensor >= 0) (each.index <= op.index ? exists : is_needed)[tensor] = true;
      }
    }
    const int64_t origin = arena_offset(op.inputs[vela_input::scratch]);
    if (origin < 0) {
      throw Error(fmt::format("the arena plan, OfflineMemoryAllocation, lacks the scratch of {}",
                              op.describe()));
    }
    Spans live;
    for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) {
      const bool is_state =
          tensors_[tensor].scalar<uint8_t>(tflite::tensor_field::is_variable) != 0;
      if (arena_offset(tensor) < 0 || !(is_state || (exists[tensor] && is_needed[tensor])))
        continue;
      const int64_t begin = arena_offset(tensor) - origin;
      live.push_back({std::max<int64_t>(begin, 0), begin + bytes_of(tensor)});
    }
    return merged(live);
  }

  NpuOperator read_operator(const tflite::Operator& op) {
    const auto& inputs = op.inputs;
    if (inputs.size() < vela_input::first_tensor ||
        std::count(inputs.begin(), inputs.begin() + vela_input::first_tensor,
                   tflite::kAbsentTensor) != 0 ||
        !model_.tensors[inputs[vela_input::commands]].is_constant()) {
      throw Error(op.describe() + " lacks its commands, constants or scratch");
    }
    const int payload = inputs[vela_input::commands];
    const std::span<const uint8_t> commands = model_.tensors[payload].data;
    NpuOperator result;
    result.index = op.index;
    result.stream = decode(commands, model_.tensors[payload].file_offset);
    for (int region = 0; region < kShram; ++region) {
      result.region_bytes[region] = bytes_of(inputs[vela_input::constants + region]);
    }
    result.region_bytes[kShram] = result.stream.npu.shram_bytes;
    check_bounds(result.stream, result.region_bytes);
    for (const Operation& operation : result.stream.operations) {
      for (const Operand& operand : operands_of(operation, result.stream.npu)) {
        if (operand.region == 2) result.sram_region = 2;
      }
    }
    result.live_out = live_after(op);
    result.payload_buffer = tensors_[payload].scalar<uint32_t>(tflite::tensor_field::buffer);
    result.payload_extent = extent_offset(payload);
    // Where there is one memory, fast scratch is a second name for scratch.
    for (int region = result.sram_region; region <= 2; ++region) {
      if (result.region_bytes[region] != result.sram_bytes()) continue;
      result.sram_extents.push_back(extent_offset(inputs[vela_input::constants + region]));
    }
    return result;
  }

  tflite::VerifiedFile file_;
  tflite::Model model_;
  std::vector<VerifiedTable> tensors_;
};

}  // namespace

std::vector<NpuOperator> read_npu_operators(std::string_view file) {
  return with_bytes(file, [](const std::vector<uint8_t>& bytes) { return Reader(bytes).run(); });
}

std::string write_npu_operators(std::string_view file, const std::vector<NpuOperator>& operators) {
  return with_bytes(file, [&](std::vector<uint8_t>& bytes) {
    tflite::Patch patch;
    std::map<size_t, int64_t> extents;  // operators share their scratch, which must suit them all
    for (const NpuOperator& op : operators) {
      const std::vector<uint8_t> payload = encode(op.stream);
      if (patch.buffers.try_emplace(op.payload_buffer, payload).first->second != payload)
        throw Error("two NPU operators share one command stream, and would now need two");
      extents[op.payload_extent] = std::ssize(payload);
      for (const size_t at : op.sram_extents) extents[at] = std::max(extents[at], op.sram_bytes());
    }
    for (const auto& [at, extent] : extents) {
      flatbuffers::WriteScalar(&bytes[at], static_cast<int32_t>(extent));
    }
    tflite::VerifiedFile changed(bytes);
    return tflite::patched(changed, patch);
  });
}

}  // namespace tenon::ethosu
