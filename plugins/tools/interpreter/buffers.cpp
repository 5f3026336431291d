// Views of storage, and loads and stores through them.
#include <fmt/core.h>

#include <tenon/draft/gpu_kernels.hpp>
#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

// Wraps, so that nonsense from a program ends at a bounds check and not in undefined behaviour.
int64_t multiply_add(int64_t sum, int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b + sum);
}

}  // namespace

Slot Translator::count_bytes(const Slots& shape, DType element) {
  const Slot result = reserve();
  emit([=](Thread& thread) {
    int64_t bytes = element.bytes();
    for (const Slot extent : shape) {
      if (thread.integer(extent) >= 0 &&
          !__builtin_mul_overflow(bytes, thread.integer(extent), &bytes))
        continue;
      throw Error(fmt::format("the extent {} is negative or too large", thread.integer(extent)));
    }
    thread.integer(result) = bytes;
  });
  return result;
}

View Translator::compact_view(Slot data, Node shape) {
  View view{data, value(integer(0)), values(shape.operands()), Slots(shape.size())};
  Node stride = integer(1, kInt64);
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.strides[axis] = value(stride);
    stride = stride * cast(kInt64, shape[axis]);
  }
  return view;
}

void Translator::declare(Buffer buffer) {
  View view = compact_view(value(buffer.data()), buffer.shape());
  if (buffer.strides()) view.strides = values(buffer.strides().operands());
  if (buffer.elem_offset()) view.offset = value(buffer.elem_offset());
  views_[buffer] = std::move(view);
}

View Translator::window(Region region) {
  const View whole = views_.at(region.buffer());
  const Slots starts = values(region.starts().operands());
  const Slots stops = values(region.stops().operands());
  View part{whole.data, reserve(), {}, whole.strides};
  for (size_t axis = 0; axis < starts.size(); ++axis) part.shape.push_back(reserve());
  emit([=](Thread& thread) {
    int64_t& offset = thread.integer(part.offset) = thread.integer(whole.offset);
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      const int64_t start = thread.integer(starts[axis]);
      offset = multiply_add(offset, start, thread.integer(whole.strides[axis]));
      thread.integer(part.shape[axis]) = multiply_add(thread.integer(stops[axis]), start, -1);
    }
  });
  return part;
}

// Binds the target's pointer, and those of its extents, strides and offset that are unbound
// symbols.
void Translator::bind_symbols(Buffer target, const View& source) {
  const auto bind = [&](Node symbol, Slot slot) {
    return symbol.is<Var>() && variables_.emplace(symbol, slot).second;
  };
  const size_t rank = target.shape().size();
  if (rank == source.shape.size()) {
    for (size_t axis = 0; axis < rank; ++axis) {
      bind(target.shape()[axis], source.shape[axis]);
      bind(target.strides()[axis], source.strides[axis]);
    }
  } else if (rank == 1) {  // the target was flattened
    bind(target.shape()[0], count_bytes(source.shape, kInt8));
  }
  if (bind(target.elem_offset(), source.offset)) {
    bind(target.data(), source.data);
    return;
  }
  const Slot data = reserve();
  const Slot own_offset = value(target.elem_offset() ? target.elem_offset() : integer(0));
  emit([=, width = target.dtype().bytes(), from = source.data,
        offset = source.offset](Thread& thread) {
    const int64_t elements = multiply_add(thread.integer(offset), thread.integer(own_offset), -1);
    thread.integer(data) = multiply_add(thread.integer(from), elements, width);
  });
  bind(target.data(), data);
}

void Translator::check_shape(Buffer target, const View& source) {
  if (target.shape().size() != source.shape.size()) return;
  emit([=, wanted = values(target.shape().operands()), given = source.shape](Thread& thread) {
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      if (thread.integer(wanted[axis]) == thread.integer(given[axis])) continue;
      throw Error(fmt::format("axis {} of '{}' must have the extent {}, but it is given {}", axis,
                              target.text(), thread.integer(wanted[axis]),
                              thread.integer(given[axis])));
    }
  });
}

// A buffer's own strides and offset must be those of the storage that it is given.
void Translator::check_layout(Buffer param, const View& source) {
  check_shape(param, source);
  if (param.elem_offset()) {
    emit([=, wanted = value(param.elem_offset()), given = source.offset](Thread& thread) {
      if (thread.integer(wanted) == 0 || thread.integer(wanted) == thread.integer(given)) return;
      throw Error(fmt::format("'{}' must have the elem_offset {}, but it is given {}", param.text(),
                              thread.integer(wanted), thread.integer(given)));
    });
  }
  if (!param.strides() || param.shape().size() != source.shape.size()) return;
  emit([=, wanted = values(param.strides().operands())](Thread& thread) {
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const int64_t given = thread.integer(source.strides[axis]);
      if (thread.integer(wanted[axis]) == given || thread.integer(source.shape[axis]) <= 1)
        continue;
      throw Error(fmt::format("axis {} of '{}' must have the stride {}, but it is given {}", axis,
                              param.text(), thread.integer(wanted[axis]), given));
    }
  });
}

void Translator::match(MatchBuffer statement) {
  const Buffer target(statement.buffer());
  View source = window(Region(statement.source()));
  if (target.shape().size() > source.shape.size()) {
    throw Error(
        fmt::format("'{}' has more dimensions than the window that it matches", target.text()));
  }
  // A window may have further leading axes, of extent 1.
  const auto extra = static_cast<ptrdiff_t>(source.shape.size() - target.shape().size());
  source.shape.erase(source.shape.begin(), source.shape.begin() + extra);
  source.strides.erase(source.strides.begin(), source.strides.begin() + extra);
  bind_symbols(target, source);
  check_layout(target, source);
  views_[target] = source;
}

// Gives a pointer for each lane of the last index.
Slot Translator::address(Node buffer, const Nodes& indices, bool is_checked) {
  struct Axis {
    Slot index;
    Slot extent;
    Slot stride;
  };
  const View view = views_.at(buffer);
  std::vector<Axis> axes;
  axes.reserve(indices.size());
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    axes.push_back({value(indices[axis]), view.shape[axis], view.strides[axis]});
  }
  const int lanes = indices.empty() ? 1 : indices.back().dtype().lanes;
  const Slot result = reserve(lanes);
  emit([=, data = view.data, first = view.offset, width = buffer.dtype().bytes()](Thread& thread) {
    for (int lane = 0; lane < lanes; ++lane) {
      int64_t offset = thread.integer(first);
      for (const Axis& axis : axes) {
        const int64_t index = thread.integer(axis.index + (&axis == &axes.back() ? lane : 0));
        if (is_checked && (index < 0 || index >= thread.integer(axis.extent))) {
          throw Error(
              fmt::format("out of bounds: the index {} on axis {} of '{}', whose extent is {}",
                          index, &axis - axes.data(), buffer.text(), thread.integer(axis.extent)));
        }
        offset = multiply_add(offset, index, thread.integer(axis.stride));
      }
      thread.integer(result + lane) = multiply_add(thread.integer(data), offset, width);
    }
  });
  return result;
}

Slot Translator::load(Load load) {
  const DType element = load.buffer().dtype();
  const Slot pointers = address(load.buffer(), load.indices(), true);
  require_alignment(pointers, gpu::access_alignment(load));
  use_banks(load, pointers);
  const Slot result = reserve(load.dtype().lanes);
  emit([=, count = load.dtype().lanes / element.lanes](Thread& thread) {
    Cell* to = thread.cells + result;
    for (int index = 0; index < count; ++index) {
      const char* from = thread.memory.read(thread.integer(pointers + index), element.bytes());
      for (int lane = 0; lane < element.lanes; ++lane)
        *to++ = load_cell(from + lane * element.bits / 8, element);
    }
  });
  return result;
}

void Translator::store(Store store) {
  const DType element = store.buffer().dtype();
  const Slot source = value(store.value());
  const Slot pointers = address(store.buffer(), store.indices(), true);
  require_alignment(pointers, gpu::access_alignment(store));
  use_banks(store, pointers);
  emit([=, count = store.value().dtype().lanes / element.lanes](Thread& thread) {
    const Cell* from = thread.cells + source;
    for (int index = 0; index < count; ++index) {
      char* to = thread.memory.write(thread.integer(pointers + index), element.bytes());
      for (int lane = 0; lane < element.lanes; ++lane)
        store_cell(to + lane * element.bits / 8, element, *from++);
    }
  });
}

}  // namespace tenon::interpreter
