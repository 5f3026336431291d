#include "relax/operators.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tenon::relax {
namespace {

using namespace tensors;

DType dtype_named(Node name, DType otherwise) {
  const std::optional<DType> dtype = name.text().empty() ? kVoid : DType::parse(name.text());
  if (dtype == kVoid && !otherwise.is_void()) return otherwise;
  if (name.text().empty()) throw Error("this needs a dtype, such as \"float16\"");
  if (!dtype || dtype->lanes != 1 || dtype->code == TENON_CODE_HANDLE)
    throw Error(fmt::format("'{}' is not the dtype of a tensor", name.text()));
  return *dtype;
}

Tensor product(Tensor a, Tensor b, Node out_dtype) {
  if (a.dtype() != b.dtype() && (out_dtype.text().empty() || out_dtype.text() == "void"))
    throw Error("operands of two dtypes need an out_dtype");
  return matmul(a, b, dtype_named(out_dtype, a.dtype()));
}

Tensor permuted(Tensor x, Node given) {
  Axes axes = given ? given.integers() : all_axes(x.rank());
  if (!given) std::ranges::reverse(axes);
  for (int64_t& axis : axes) axis += axis < 0 ? x.rank() : 0;
  return transpose(x, axes);
}

}  // namespace

Tensor defined(Node call) {
  const std::string_view name = call.kind_name().substr(kPrefix.size());
  const Tensor a = call[0];
  const Tensor b = call[1];
  if (name == "matmul") return product(a, b, call.attr("out_dtype"));
  if (name == "astype") return converted(a, dtype_named(call.attr("dtype"), kVoid));
  if (name == "permute_dims") return permuted(a, call.attr("axes"));
  if (name == "gelu" || name == "silu" ? !a.dtype().is_float() : a.dtype().is_bool())
    throw Error(fmt::format("{} does not take {}", name, a.dtype().name()));
  if (name == "gelu") return made<op::Gelu>({a});
  if (name == "silu") return elementwise(a, [](Scalar x) { return x * apply(Sigmoid::kKind, x); });
  // These are computed in the operands' own dtype, however narrow.
  const auto own = [&](Scalar x) { return x.node().is<Cast>() ? Scalar(x.node()[0]) : x; };
  if (name == "relu") return elementwise(a, [&](Scalar x) { return most(own(x), 0); });
  if (a.dtype() != b.dtype()) {
    throw Error(fmt::format("the operands are {} and {}: use R.astype", a.dtype().name(),
                            b.dtype().name()));
  }
  const TenonKind kind = name == "add" ? Add::kKind : name == "subtract" ? Sub::kKind : Mul::kKind;
  return elementwise(a, b, [&](Scalar x, Scalar y) { return apply(kind, own(x), own(y)); });
}

}  // namespace tenon::relax
