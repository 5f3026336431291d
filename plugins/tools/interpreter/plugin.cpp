// The reference device. It runs a module at any stage, and defines what the core kinds mean.
#include <algorithm>
#include <tenon/device.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/graph_services.hpp>

#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

class Interpreter {
 public:
  Interpreter(Node module, const TenonMemory* /*memory*/)
      : library_(tensors::with_plain_nests(module)),
        entry_(entry_of(library_.module())),
        values_(tensors_of(entry_)) {
    if (gpu::lacks_barriers(module))
      throw Error({}, "the kernels lack their barriers until merge-shared has run");
    Translator(library_, launcher_).translate_launcher(entry_);
  }

  void run(const TenonArguments& arguments) {
    const At at(entry_.location());
    if (arguments.tensor_count != values_.size() ||
        arguments.extent_count != symbols_of(values_).size()) {
      throw Error("the entry's parameters are no longer those that it was read with");
    }
    Memory memory(library_.module(), states_);
    Thread thread(memory);
    thread.enter(launcher_, 0);
    std::vector<Pointer> pointers;
    for (size_t index = 0; index < values_.size(); ++index) {
      pointers.push_back(
          admit(memory, index, arguments.tensors[index], arguments.filled[index] != 0));
      thread.integer(index) = pointers.back();
    }
    for (size_t index = 0; index < arguments.extent_count; ++index) {
      thread.integer(values_.size() + index) = arguments.extents[index];
    }
    thread.run();
    if (memory.peak_shared != 0) {
      metric("interpreter.shared_peak_live", memory.peak_shared);
      metric("interpreter.shared_passes", memory.shared_passes);
      metric("interpreter.bank_conflicts", memory.bank_conflicts);
    }
    for (size_t index = 0; index < values_.size(); ++index) {
      if (!is_written(index) || !analysis::placement_of(values_[index])) continue;
      memory.copy_written(pointers[index], static_cast<char*>(arguments.tensors[index].data));
    }
  }

  void reset_state() { states_.clear(); }

 private:
  [[nodiscard]] bool is_written(size_t index) const {
    return index >= entry_[0].size() || is_output(Func(entry_), index);
  }

  // A parameter that was planned into a pool really lies there, so that a bad plan shows.
  Pointer admit(Memory& memory, size_t index, const DLTensor& tensor, bool is_filled) const {
    int64_t bytes = tensor.dtype.bits / 8;
    for (const int64_t extent : std::span(tensor.shape, tensor.ndim)) bytes *= extent;
    const Node value = values_[index];
    if (const auto placement = analysis::placement_of(value)) {
      const Pointer pointer = memory.allocate_in_pool(value, bytes, *placement);
      if (is_filled)
        std::copy_n(static_cast<const char*>(tensor.data), bytes, memory.write(pointer, bytes));
      return pointer;
    }
    using enum Memory::Contents;
    return memory.borrow(value, tensor.data, bytes,
                         !is_written(index) ? kConstant
                         : is_filled        ? kWritten
                                            : kUnwritten);
  }

  Library library_;
  Node entry_;
  Nodes values_;
  Routine launcher_;
  Memory::States states_;
};

}  // namespace
}  // namespace tenon::interpreter

TENON_COMPONENTS(tenon::device<tenon::interpreter::Interpreter>("interpreter"));
