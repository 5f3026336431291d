#include <fmt/core.h>

#include <algorithm>

#include <tenon/analysis/layout.hpp>

#include "interpreter/translator.hpp"

namespace tenon::interpreter {

Slot Translator::value(Node node) {
  if (node.is<Var, Int, Float>()) {
    if (const auto found = variables_.find(node); found != variables_.end()) return found->second;
    if (node.is<Var>()) throw Error(fmt::format("nothing tells the value of '{}'", node.text()));
    return variables_[node] =
               constant(node.is<Int>() ? Cell{node.integer()} : Cell{.real = node.real()});
  }
  if (const auto found = computed_.find(node); found != computed_.end()) return found->second;
  const At at(node.location());
  const TenonLocation outer = location_;
  if (node.location().line != 0) location_ = node.location();
  const Slot slot = compute(node);
  location_ = outer;
  // A call may write memory, so it repeats, and so does all that came before it.
  if (node.is<Call>()) {
    computed_.clear();
  } else {
    computed_[node] = slot;
  }
  return slot;
}

Slots Translator::values(const Nodes& nodes) {
  Slots slots;
  for (const Node node : nodes) slots.push_back(value(node));
  return slots;
}

Slot Translator::compute(Node node) {
  const auto operand = [&](size_t index) {
    return [this, node, index] { return value(node[index]); };
  };
  const bool is_scalar = node.dtype().lanes == 1;
  if (node.is<And>() && is_scalar)
    return choose(value(node[0]), 1, operand(1), [&] { return constant({0}); });
  if (node.is<Or>() && is_scalar)
    return choose(value(node[0]), 1, [&] { return constant({1}); }, operand(1));
  switch (node.kind()) {
    case Load::kKind: return access(node);
    case AddressOf::kKind: return address(node[0], node.operands(1), false);
    case IfThenElse::kKind:
      return choose(value(node[0]), node.dtype().lanes, operand(1), operand(2));
    case Ramp::kKind:
    case Broadcast::kKind:
    case Shuffle::kKind: return vector(node);
    case Reinterpret::kKind: return reinterpret(node);
    case Call::kKind: return call(Call(node));
    case CallTir::kKind: return call_tir(CallTir(node));
    case Reshape::kKind: {
      const Node check = analysis::check_equal(analysis::element_count(shape_of(node)),
                                               analysis::element_count(shape_of(node[0])),
                                               "a reshape must keep the number of elements");
      if (check) statement(check);
      return value(node[0]);
    }
    case Blob::kKind: {
      const Slot data = reserve();
      emit([data, owner = naming_ ? naming_ : function_, bytes = node.text()](Thread& thread) {
        thread.integer(data) = thread.own(thread.memory.borrow(
            owner, bytes.data(), std::ssize(bytes), Memory::Contents::kConstant));
      });
      return data;
    }
    case Tuple::kKind: {
      const Slot tuple = reserve(width_of(node.type()));
      Slot next = tuple;
      for (const Node item : node) {
        copy(next, value(item), width_of(item.type()));
        next += width_of(item.type());
      }
      return tuple;
    }
    case TupleGet::kKind: {
      Slot item = value(node[0]);
      for (int64_t index = 0; index < node[1].integer(); ++index)
        item += width_of(node[0].type()[index]);
      return item;
    }
    default: break;
  }
  const std::optional<Slot> result = arithmetic(node);
  return result ? *result : foreign(node);
}

Slot Translator::choose(Slot condition, uint32_t width, const std::function<Slot()>& then,
                        const std::function<Slot()>& otherwise) {
  const Slot result = reserve(width);
  // What one arm computes is not there after the other.
  const auto arm = [&](const std::function<Slot()>& translate) {
    auto outer = std::exchange(computed_, {});
    copy(result, translate(), width);
    computed_ = std::move(outer);
  };
  const size_t skip = jump_unless(condition);
  arm(then);
  const size_t done = jump_unless(constant({0}));
  land(skip);
  arm(otherwise);
  land(done);
  return result;
}

Slot Translator::vector(Node node) {
  const DType dtype = node.dtype();
  const Slot result = reserve(dtype.lanes);
  if (const Ramp ramp{node}) {
    emit([=, base = value(ramp.base()), stride = value(ramp.stride())](Thread& thread) {
      for (int lane = 0; lane < dtype.lanes; ++lane) {
        const uint64_t step = static_cast<uint64_t>(thread.integer(stride)) * lane;
        thread.integer(result + lane) =
            dtype.wrap(static_cast<int64_t>(thread.integer(base) + step));
      }
    });
    return result;
  }
  Slots sources;
  if (const Shuffle shuffle{node}) {
    Slots lanes;
    for (const Node part : shuffle.vectors()) {
      const Slot first = value(part);
      for (int lane = 0; lane < part.dtype().lanes; ++lane) lanes.push_back(first + lane);
    }
    for (const int64_t pick : shuffle.picks().integers()) sources.push_back(lanes[pick]);
  } else {
    sources.assign(dtype.lanes, value(node[0]));
  }
  emit([result, sources](Thread& thread) {
    Cell* to = thread.cells + result;
    for (const Slot source : sources) *to++ = thread.cells[source];
  });
  return result;
}

Slot Translator::reinterpret(Node node) {
  const DType from = node[0].dtype();
  const DType to = node.dtype();
  const Slot source = value(node[0]);
  const Slot result = reserve(to.lanes);
  const Slot scratch = reserve(to.bytes() / sizeof(Cell) + 1);
  emit([=](Thread& thread) {
    char* bytes = reinterpret_cast<char*>(thread.cells + scratch);
    for (int lane = 0; lane < from.lanes; ++lane)
      store_cell(bytes + lane * from.bits / 8, from, thread.cells[source + lane]);
    for (int lane = 0; lane < to.lanes; ++lane)
      thread.cells[result + lane] = load_cell(bytes + lane * to.bits / 8, to);
  });
  return result;
}

}  // namespace tenon::interpreter
