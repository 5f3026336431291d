// The rules of the core kinds that relate one field to another.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/module.hpp>
#include <unordered_set>

#include "ir/verifier.hpp"

namespace tenon::kernel {
namespace {

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Error(fmt::format(otherwise, std::forward<Args>(args)...));
}

void require_one_of(Node word, std::string_view what,
                    std::initializer_list<std::string_view> words) {
  if (std::find(words.begin(), words.end(), word.text()) != words.end()) return;
  throw Error(fmt::format("unknown {} '{}'{}", what, word.text(),
                          suggestion(word.text(), Names(words.begin(), words.end()))));
}

// Also checks that the constant extents are sane. Nothing if one is symbolic.
std::optional<int64_t> count_bytes(Node shape, DType element) {
  int64_t bytes = element.bytes();
  bool is_constant = true;
  for (const Node extent : shape) {
    is_constant = is_constant && extent.is<Int>();
    if (!extent.is<Int>()) continue;
    require(extent.integer() >= 0, "an extent cannot be negative, but one is {}", extent.integer());
    require(!__builtin_mul_overflow(bytes, extent.integer(), &bytes),
            "this shape has more bytes than fit in 63 bits");
  }
  return is_constant ? std::optional(bytes) : std::nullopt;
}

void require_match(Node variable, Node value) {
  if (value.type() && may_match(variable.type(), value.type())) return;
  throw Error(fmt::format("'{}' is {}, but its value is {}", variable.text(), describe(variable),
                          describe(value)));
}

// Gives the lanes that the indices select.
int check_indices(Node access, size_t first) {
  const Node buffer = access[0];
  const size_t count = access.size() - first;
  require(count == shape_of(buffer).size(), "'{}' has {} dimensions, but {} indices are given",
          buffer.text(), shape_of(buffer).size(), count);
  for (size_t index = first; index + 1 < access.size(); ++index) {
    require(access[index].dtype().lanes == 1, "only the last index may be a vector");
  }
  return count == 0 ? 1 : access[access.size() - 1].dtype().lanes;
}

void check_store(Store store) {
  const DType element = store.buffer().dtype();
  const DType stored =
      element.with_lanes(element.lanes * check_indices(store, Store::Slot::indices));
  if (store.value().dtype() == stored) return;
  throw Error(fmt::format("'{}' takes {} here, but the value is {}", store.buffer().text(),
                          stored.name(), describe(store.value())));
}

void check_buffer(Buffer buffer) {
  require(buffer.type().is<DataType>() && !buffer.dtype().is_void(),
          "the buffer '{}' needs an element type", buffer.text());
  require(buffer.data().dtype().is_handle(), "the data of '{}' must be a pointer", buffer.text());
  require(!buffer.strides() || buffer.strides().size() == buffer.shape().size(),
          "'{}' needs one stride for each dimension", buffer.text());
  count_bytes(buffer.shape(), buffer.dtype());
}

void check_call(Call call, Func callee) {
  require(bool(callee), "'{}' is not a func, so it cannot be called here", call.callee().text());
  const Nodes args = call.args();
  require(args.size() == callee.params().size(), "'{}' takes {} arguments, but {} are given",
          callee.text(), callee.params().size(), args.size());
  for (size_t index = 0; index < args.size(); ++index) {
    const Node param = callee.params()[index];
    const Node arg = args[index];
    const bool takes_storage = param.is<Buffer>() || param.dtype().is_handle();
    const bool is_storage = arg.is<Buffer>() || arg.dtype().is_handle();
    if (takes_storage ? is_storage : !is_storage && arg.dtype() == param.dtype()) continue;
    throw Error(fmt::format("'{}' of '{}' is {}, but the argument is {}", param.text(),
                            callee.text(), describe(param), describe(arg)));
  }
}

void check_call_tir(CallTir call, Func callee) {
  require(bool(callee), "'{}' is not a func, so call_tir cannot call it", call.callee().text());
  Nodes types;
  for (const Node arg : call.args()) types.push_back(arg.type());
  for (const Node type :
       call.type().is<TupleType>() ? call.type().operands() : Nodes{call.type()}) {
    types.push_back(type);
  }
  const size_t given = types.size() + call.scalars().size();
  require(given == callee.params().size(),
          "'{}' has {} parameters, but there are {} arguments and results", callee.text(),
          callee.params().size(), given);
  for (size_t index = 0; index < types.size(); ++index) {
    const Node param = callee.params()[index];
    require(types[index].is_tensor_type(), "call_tir passes and returns only tensors");
    // Ranks may differ, since a func may have been flattened.
    const auto has = count_bytes(types[index][0], types[index].dtype());
    const auto needs = count_bytes(shape_of(param), param.dtype());
    if (!param.is<Buffer>() || !types[index].is<TensorType>()) continue;
    require(param.dtype().scalar() == types[index].dtype().scalar(),
            "'{}' of '{}' holds {}, but the tensor holds {}", param.text(), callee.text(),
            param.dtype().name(), types[index].dtype().name());
    require(!has || !needs || has == needs, "'{}' of '{}' has {} bytes, but the tensor has {}",
            param.text(), callee.text(), needs.value_or(0), has.value_or(0));
  }
}

void check_function(Node function) {
  std::unordered_set<Node> seen;
  for (const Node param : function[0]) {
    require(param.is<Var, Buffer>() && seen.insert(param).second,
            "the parameters of '{}' must be distinct variables or buffers", function.text());
  }
  for (const Node output : function.attr("outputs")) {
    require(function[0][output.integer()].is<Var, Buffer>(), "an output is not a parameter");
  }
  const Node last = function[1][function[1].size() - 1];
  require(function.is<Func>() || Return(last).value(),
          "the graph '{}' must end by returning a value", function.text());
}

void check_module(Module module) {
  const auto is_entry = [](Node function) { return function.attr("entry").integer() != 0; };
  require(std::count_if(module.begin(), module.end(), is_entry) <= 1, "there are several entries");
  for (const auto& [key, infos] : module.infos().attrs()) {
    require(infos.is<List>(), "the global infos \"{}\" must be a list", key);
  }
}

void check_shuffle(Shuffle shuffle) {
  int64_t lanes = 0;
  for (const Node vector : shuffle.vectors()) {
    require(vector.dtype().scalar() == shuffle.dtype().scalar(), "a shuffle cannot mix dtypes");
    lanes += vector.dtype().lanes;
  }
  for (const int64_t pick : shuffle.picks().integers()) {
    require(pick >= 0 && pick < lanes, "there is no lane {} among these {}", pick, lanes);
  }
}

void check_literal(Node node) {
  const DType dtype = node.dtype();
  if (node.is<Blob>()) {
    const auto bytes = count_bytes(shape_of(node), dtype);
    require(node.type().is<TensorType>() && bytes == static_cast<int64_t>(node.text().size()),
            "a constant's {} bytes do not fill its shape", node.text().size());
  } else if (dtype.lanes != 1 ||
             (node.is<Int>() ? !dtype.is_integer() && !dtype.is_bool() : !dtype.is_float())) {
    throw Error(fmt::format("a '{}' literal cannot be {}", node.kind_name(), dtype.name()));
  }
}

}  // namespace

bool may_match(Node a, Node b) {
  if (a.is<TupleType>() || b.is<TupleType>()) {
    return a.kind() == b.kind() && std::equal(a.begin(), a.end(), b.begin(), b.end(), may_match);
  }
  if (a.dtype() != b.dtype() || a.is_tensor_type() != b.is_tensor_type()) return false;
  const auto may_equal = [](Node x, Node y) {
    return !x.is<Int>() || !y.is<Int>() || x.integer() == y.integer();
  };
  return !a.is_tensor_type() ||
         std::equal(a[0].begin(), a[0].end(), b[0].begin(), b[0].end(), may_equal);
}

void check_core_rules(Node node, const Functions& functions) {
  const auto callee = [&] { return Func(functions.at(node[0].text())); };
  switch (node.kind()) {
    case Int::kKind:
    case Float::kKind:
    case Blob::kKind: return check_literal(node);
    case DataType::kKind: return require(node.dtype().is_valid(), "this dtype does not exist");
    case TensorType::kKind: count_bytes(node[0], node.dtype()); return;
    case Buffer::kKind: return check_buffer(Buffer(node));
    case Global::kKind:
      return require(functions.contains(node.text()), "there is no function '{}'", node.text());
    case Module::kKind: return check_module(Module(node));
    case Func::kKind:
    case Graph::kKind: return check_function(node);
    case Let::kKind: return require_match(node[0], node[1]);
    case Allocate::kKind:
      require(bool(PointerType(node[0].type()).element()),
              "'{}' must be a pointer with an element type", node[0].text());
      count_bytes(node[1], node[0].type()[0].dtype());
      return;
    case AllocateConst::kKind:
      return require(node[0].dtype().is_handle(), "'{}' must be a pointer", node[0].text());
    case Store::kKind: return check_store(Store(node));
    case Load::kKind:
    case AddressOf::kKind: check_indices(node, 1); return;
    case For::kKind:
      require_one_of(node.attr("mode"), "loop mode",
                     {"serial", "parallel", "vectorized", "unroll", "thread_binding"});
      return require_match(node[0], node[1]);
    case Axis::kKind:
      require_one_of(node.attr("role"), "axis role", {"spatial", "reduce", "scan", "opaque"});
      return require_match(node[0], node[1]);
    case LaunchThread::kKind:
      return require(node[0].dtype().is_integer(), "a thread's index must be an integer");
    case Region::kKind:
      return require(node[1].size() == shape_of(node[0]).size() && node[2].size() == node[1].size(),
                     "a region of '{}' needs {} dimensions", node[0].text(),
                     shape_of(node[0]).size());
    case Call::kKind: return check_call(Call(node), callee());
    case CallTir::kKind: return check_call_tir(CallTir(node), callee());
    case Cast::kKind:
      return require(node.dtype().lanes == node[0].dtype().lanes && !node.dtype().is_void() &&
                         !node[0].dtype().is_void(),
                     "a cast keeps the number of lanes, and cannot be to or from void");
    case Reinterpret::kKind:
      return require(node.dtype().bytes() == node[0].dtype().bytes(),
                     "reinterpret cannot turn {} bytes into {}", node[0].dtype().bytes(),
                     node.dtype().bytes());
    case Select::kKind:
      return require(node[0].dtype().lanes == 1 || node[0].dtype().lanes == node.dtype().lanes,
                     "the condition must be a scalar or have the values' lanes");
    case Broadcast::kKind:
      return require(node[0].dtype().lanes == 1, "only a scalar can be broadcast");
    case Shuffle::kKind: return check_shuffle(Shuffle(node));
    case Reshape::kKind: {
      const auto from = count_bytes(shape_of(node[0]), node[0].dtype());
      const auto to = count_bytes(shape_of(node), node.dtype());
      return require(node.dtype() == node[0].dtype() && (!from || !to || from == to),
                     "a reshape must keep the dtype and the number of elements");
    }
    default: return;
  }
}

}  // namespace tenon::kernel
