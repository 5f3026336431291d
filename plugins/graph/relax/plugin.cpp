// The operators' syntax. A call states no type, as in TVM: it is inferred here.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tenon/kind_services.hpp>

#include "relax/operators.hpp"

namespace tenon::relax {
namespace {

bool is_same_extent(Node a, Node b) {
  return a.is<Int>() ? a.constant() == b.constant() : equal(a, b);
}

Nodes broadcast_shape(Nodes a, Nodes b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Node& extent = a[a.size() - b.size() + axis];
    if (extent.constant() == 1) extent = b[axis];
    if (b[axis].constant() != 1 && !is_same_extent(extent, b[axis]))
      throw Error("the operands' shapes do not broadcast: extents must be the same, or 1");
  }
  return a;
}

DType dtype_named(Node name, DType otherwise) {
  const std::optional<DType> dtype = name.text().empty() ? kVoid : DType::parse(name.text());
  if (dtype == kVoid && !otherwise.is_void()) return otherwise;
  if (name.text().empty()) throw Error("this needs a dtype, such as \"float16\"");
  if (!dtype || dtype->lanes != 1 || dtype->code == TENON_CODE_HANDLE)
    throw Error(fmt::format("'{}' is not the dtype of a tensor", name.text()));
  return *dtype;
}

Node matmul_type(Node call) {
  const Nodes a = shape_of(call[0]).operands();
  const Nodes b = shape_of(call[1]).operands();
  if (a.size() < 2 || b.size() < 2) throw Error("the operands of R.matmul need two axes or more");
  if (!is_same_extent(a.back(), b[b.size() - 2]))
    throw Error("the columns of the first operand must be as many as the rows of the second");
  Nodes shape = broadcast_shape({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  const bool are_alike = call[0].dtype() == call[1].dtype();
  const Node stated = call.attr("out_dtype");
  if (!are_alike && (stated.text().empty() || stated.text() == "void"))
    throw Error("operands of two dtypes need an out_dtype");
  const DType dtype = dtype_named(stated, call[0].dtype());
  if (dtype.is_bool()) throw Error("R.matmul gives numbers");
  return tensor_type(list(shape), dtype);
}

Node parse(std::string_view spelling, Node arguments) {
  Draft call(find_kind(fmt::format("{}{}", kPrefix, spelling.substr(spelling.rfind('.') + 1))));
  size_t position = 0;
  size_t keywords = 0;
  for (const TenonField& field : fields_of(*kind_info(call.kind))) {
    const std::string_view name = from_abi(field.name);
    const bool is_named = position >= arguments.size() && arguments.attr(name);
    const Node value = is_named ? arguments.attr(name) : arguments[position];
    keywords += is_named ? 1 : 0;
    ++position;
    if ((field.flags & TENON_FIELD_ATTR) == 0) {
      call.operands.push_back(value);
    } else if (value) {
      call.attrs.emplace_back(name, value);
    }
  }
  if (arguments.size() > position || arguments.attrs().size() > keywords)
    throw Error(fmt::format("{} is given an argument that it does not take", spelling));
  for (const Node operand : call.operands) {
    if (!operand.type().is<TensorType>())
      throw Error(fmt::format("{} takes {} plain tensors", spelling, call.operands.size()));
  }
  call.type = call.operands[0].type();
  call.type = result_type(call.make());
  return call.make();
}

Node print(Node call) { return make(List::kKind, call.operands(), call.attrs()); }

}  // namespace

std::vector<int64_t> axes_of(Node call) {
  const auto rank = static_cast<int64_t>(shape_of(call[0]).size());
  std::vector<int64_t> reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (!call.attr("axes")) return reversed;
  std::vector<int64_t> axes = call.attr("axes").integers();
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  if (!std::is_permutation(axes.begin(), axes.end(), reversed.begin(), reversed.end()))
    throw Error("axes must list each axis of the operand once");
  return axes;
}

Node result_type(Node call) {
  const std::string_view name = operator_of(call);
  const Node shape = shape_of(call[0]);
  const DType dtype = call[0].dtype();
  if (name == "matmul") return matmul_type(call);
  if (name == "astype") return tensor_type(shape, dtype_named(call.attr("dtype"), kVoid));
  if (name == "permute_dims") {
    Nodes extents;
    for (const int64_t axis : axes_of(call)) extents.push_back(shape[axis]);
    return tensor_type(list(extents), dtype);
  }
  const bool needs_floats = name == "gelu" || name == "silu";
  if (needs_floats ? !dtype.is_float() : dtype.is_bool())
    throw Error(fmt::format("{} does not take {}", name, dtype.name()));
  if (call.size() == 1) return tensor_type(shape, dtype);
  if (call[1].dtype() != dtype)
    throw Error(fmt::format("the operands are {} and {}: use R.astype", dtype.name(),
                            call[1].dtype().name()));
  return tensor_type(list(broadcast_shape(shape.operands(), shape_of(call[1]).operands())), dtype);
}

}  // namespace tenon::relax

TENON_COMPONENTS(tenon::pass<tenon::relax::lower>("lower-relax"),
                 tenon::syntax<tenon::relax::parse, tenon::relax::print>("relax.*"));
