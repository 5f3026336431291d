// Loads and stores of one element, each as a single instruction. They are most of what a program
// does. One that is not plainly valid goes the long way, which says what is wrong with it.
#include <array>
#include <cstring>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

struct Element {
  struct Axis {
    Slot index;
    Slot extent;
    Slot stride;
  };
  static constexpr size_t kMostAxes = 8;

  // Null if an index is out of bounds. Like all of the machine's addresses, it wraps.
  [[nodiscard]] Pointer locate(const Thread& thread, uint64_t width) const {
    uint64_t position = thread.integer(offset);
    for (const Axis& axis : std::span(axes.data(), rank)) {
      const int64_t index = thread.integer(axis.index);
      if (index < 0 || index >= thread.integer(axis.extent)) return 0;
      position += static_cast<uint64_t>(index) * thread.integer(axis.stride);
    }
    return static_cast<Pointer>(position * width + thread.integer(data));
  }

  Slot data;
  Slot offset;
  Slot value;  // that is loaded or stored
  Slot after;  // holds the position past the long way
  size_t rank;
  std::array<Axis, kMostAxes> axes;
};

template <typename Stored>
std::function<void(Thread&)> transfer(const Element& element, bool is_store) {
  const auto lane = [](Cell& cell) -> auto& {
    if constexpr (std::is_floating_point_v<Stored>) {
      return cell.real;
    } else {
      return cell.integer;
    }
  };
  if (is_store) {
    return [=](Thread& thread) {
      char* const to =
          thread.memory.try_write<sizeof(Stored)>(element.locate(thread, sizeof(Stored)));
      if (to == nullptr) return;
      const auto stored = static_cast<Stored>(lane(thread.cells[element.value]));
      std::memcpy(to, &stored, sizeof(stored));
      thread.next = thread.integer(element.after);
    };
  }
  return [=](Thread& thread) {
    const char* const from =
        thread.memory.try_read<sizeof(Stored)>(element.locate(thread, sizeof(Stored)));
    if (from == nullptr) return;
    Stored stored{};
    std::memcpy(&stored, from, sizeof(stored));
    lane(thread.cells[element.value]) = +stored;
    thread.next = thread.integer(element.after);
  };
}

auto transfer_of(DType dtype) -> decltype(&transfer<float>) {
  if (dtype == kFloat32) return transfer<float>;
  if (dtype == kInt8) return transfer<int8_t>;
  if (dtype == kUInt8) return transfer<uint8_t>;
  if (dtype == kInt16) return transfer<int16_t>;
  if (dtype == kInt32) return transfer<int32_t>;
  return dtype == kInt64 ? transfer<int64_t> : nullptr;
}

}  // namespace

Slot Translator::access(Node node) {
  const bool is_store = node.is<Store>();
  const auto long_way = [&] { return is_store ? (store(Store(node)), Slot{}) : load(Load(node)); };
  const Nodes indices = node.operands(is_store ? 2 : 1);
  const auto make_transfer = transfer_of((is_store ? node[1] : node).dtype());
  // Both ways share the operands, but a call, which a plugin's kind may hold, would repeat.
  bool has_call = false;
  visit(node, [&](Node part) {
    has_call = has_call || part.is<Call>() || part.kind() >= TENON_CORE_KIND_COUNT;
    return !part.is<Buffer>() && !computed_.contains(part);
  });
  if (make_transfer == nullptr || has_call || indices.size() > Element::kMostAxes ||
      gpu::is_shared(analysis::scope_of(data_of(node)))) {
    return long_way();
  }
  const View view = views_.at(node[0]);
  Element element{view.data, view.offset, is_store ? value(node[1]) : reserve(), reserve(), 0, {}};
  for (const Slot index : values(indices)) {
    element.axes[element.rank] = {index, view.shape[element.rank], view.strides[element.rank]};
    ++element.rank;
  }
  emit(make_transfer(element, is_store));
  const Slot loaded = long_way();
  if (!is_store) copy(element.value, loaded);
  land(element.after);
  return element.value;
}

}  // namespace tenon::interpreter
