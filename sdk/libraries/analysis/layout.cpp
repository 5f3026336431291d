#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/layout.hpp>

namespace tenon::analysis {
namespace {

bool contains(const Nodes& nodes, Node node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

Node scaled_vector(Node base, Node index, Node stride) {
  const int lanes = index.dtype().lanes;
  const DType dtype = base.dtype();
  if (const Ramp steps{index}) {
    return make(Ramp::kKind, {base + cast(dtype, steps.base()) * stride,
                              cast(dtype, steps.stride()) * stride, steps.lanes()});
  }
  Node result = cast(dtype.with_lanes(lanes), index);
  if (stride.constant() != 1) result = result * broadcast(stride, lanes);
  return base.constant() == 0 ? result : broadcast(base, lanes) + result;
}

// The value of the one unknown in `pattern`, if the pattern is affine in it.
Node isolate(Node pattern, Node actual, Node unknown, const Substitution& values) {
  if (pattern == unknown) return cast(unknown.dtype(), actual);
  Affine rest = Bounds().affine(pattern);
  const auto term = std::find_if(rest.terms.begin(), rest.terms.end(),
                                 [&](const Term& each) { return each.atom == unknown; });
  if (term == rest.terms.end()) return {};
  const auto factor = static_cast<int64_t>(term->factor);
  rest.terms.erase(term);
  const Node known = to_expression(rest, kInt64);
  bool is_affine = true;
  visit(known, [&](Node node) { is_affine = is_affine && node != unknown; });
  if (!is_affine) return {};
  const Node multiple = cast(kInt64, actual) - substitute(known, values);
  return cast(unknown.dtype(), factor == 1 ? multiple : binary<FloorDiv>(multiple, factor));
}

}  // namespace

DType offset_type(Buffer buffer) {
  constexpr Wide kLimit = INT32_MAX;
  const auto size = [&](Node value) -> Wide {
    return value.is<Int>() ? std::min(magnitude(value.integer()), kLimit) : kLimit;
  };
  if (buffer.shape()[0].dtype() == kInt64) return kInt64;
  Wide span = 1;
  for (size_t axis = 0; axis < buffer.shape().size() && span < kLimit; ++axis) {
    const Wide extent = std::max<Wide>(size(buffer.shape()[axis]), 1);
    span = buffer.strides() ? span + extent * size(buffer.strides()[axis]) : span * extent;
  }
  if (buffer.elem_offset()) span += size(buffer.elem_offset());
  return span < kLimit ? kInt32 : kInt64;
}

Nodes strides_of(Buffer buffer) {
  const DType dtype = offset_type(buffer);
  Nodes strides(buffer.shape().size());
  Node inner = integer(1, dtype);
  for (size_t axis = strides.size(); axis-- > 0;) {
    strides[axis] = buffer.strides() ? cast(dtype, buffer.strides()[axis]) : inner;
    if (axis > 0 && !buffer.strides()) inner = cast(dtype, buffer.shape()[axis]) * inner;
  }
  return strides;
}

bool is_flat(Buffer buffer) {
  return buffer.shape().size() == 1 && !buffer.strides() && !buffer.elem_offset();
}

Node flat_index(Buffer buffer, const Nodes& indices) {
  if (is_flat(buffer)) return indices.at(0);
  const Nodes strides = strides_of(buffer);
  const DType dtype = offset_type(buffer);
  Node sum = buffer.elem_offset() ? cast(dtype, buffer.elem_offset()) : integer(0, dtype);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Node index = indices[axis];
    if (index.dtype().lanes != 1) return scaled_vector(sum, index, strides.at(axis));
    if (index.constant() != 0) sum = sum + cast(dtype, index) * strides.at(axis);
  }
  return sum;
}

Node span_of(Buffer buffer) {
  const DType dtype = offset_type(buffer);
  Node span = integer(1, dtype);
  for (size_t axis = 0; axis < buffer.shape().size(); ++axis) {
    const Node extent = cast(dtype, buffer.shape()[axis]);
    span = buffer.strides() ? span + (extent - 1) * cast(dtype, buffer.strides()[axis])
                            : span * extent;
  }
  if (buffer.strides()) {  // an empty buffer may have come out negative
    span = span.is<Int>() ? integer(std::max<int64_t>(span.integer(), 0), dtype)
                          : binary<Max>(span, 0);
  }
  return buffer.elem_offset() ? cast(dtype, buffer.elem_offset()) + span : span;
}

Node element_count(Node shape) {
  Node constant = integer(1, kInt64);
  Nodes factors;
  const auto add = [&](Node extent, const auto& again) -> void {
    if (extent.is<Int>()) {
      constant = constant * cast(kInt64, extent);
    } else if (extent.is<Mul>()) {
      for (const Node side : extent) again(side, again);
    } else {
      factors.push_back(extent);
    }
  };
  for (const Node extent : shape) add(extent, add);
  std::sort(factors.begin(), factors.end(), [](Node a, Node b) { return a.handle() < b.handle(); });
  Node product = integer(1, kInt64);
  for (const Node factor : factors) product = product * cast(kInt64, factor);
  return product * constant;
}

Nodes layout_symbols(Buffer buffer) {
  Nodes symbols;
  for (const Node part : {buffer.shape(), buffer.strides(), buffer.elem_offset()}) {
    visit(part, [&](Node node) {
      if (node.is<Var>() && !contains(symbols, node)) symbols.push_back(node);
    });
  }
  return symbols;
}

Layout layout_of(Buffer buffer) {
  return {buffer.shape().operands(), strides_of(buffer), buffer.elem_offset()};
}

Equations match_layout(Buffer buffer, const Layout& actual) {
  const size_t rank = buffer.shape().size();
  if (rank > actual.shape.size()) {
    throw Error("the buffer '" + std::string(buffer.text()) + "' has " + std::to_string(rank) +
                " dimensions, but is matched with only " + std::to_string(actual.shape.size()));
  }
  const size_t skipped = actual.shape.size() - rank;
  Equations equations;
  for (size_t axis = 0; axis < rank; ++axis) {
    equations.emplace_back(buffer.shape()[axis], actual.shape[skipped + axis]);
  }
  for (size_t axis = 0; axis < buffer.strides().size(); ++axis) {
    equations.emplace_back(buffer.strides()[axis], actual.strides[skipped + axis]);
  }
  if (buffer.elem_offset()) {
    equations.emplace_back(buffer.elem_offset(), actual.offset ? actual.offset : integer(0));
  }
  return equations;
}

void solve(Equations& equations, const Nodes& unknowns, Substitution& values) {
  const auto use = [&](const std::pair<Node, Node>& equation) {
    Nodes open;
    visit(equation.first, [&](Node node) {
      if (contains(unknowns, node) && !values.contains(node) && !contains(open, node)) {
        open.push_back(node);
      }
    });
    const Node value =
        open.size() == 1 ? isolate(equation.first, equation.second, open[0], values) : Node();
    if (value) values[open[0]] = value;
    return static_cast<bool>(value);
  };
  while (!unknowns.empty() && std::erase_if(equations, use) != 0) {
  }
  for (const Node unknown : unknowns) {
    if (values.contains(unknown)) continue;
    throw Error("no extent, stride or offset gives the value of '" + std::string(unknown.text()) +
                "'");
  }
}

Node check_equal(Node stated, Node actual, const std::string& message, Node is_free) {
  Bounds bounds;
  if (stated.dtype() == actual.dtype() &&
      bounds.affine(stated).plus(bounds.affine(actual), -1).is_zero()) {
    return {};
  }
  Node holds = binary<Eq>(cast(kInt64, stated), cast(kInt64, actual));
  if (is_free) holds = binary<Or>(is_free, holds);
  if (bounds.proves(holds)) return {};
  if (bounds.proves(make(Not::kKind, {holds}))) throw Error(message);
  return make(Assert::kKind, {holds, str(message)});
}

}  // namespace tenon::analysis
