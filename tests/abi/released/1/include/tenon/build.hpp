// Shorthands for making common nodes. Any other is `make(View::kKind, operands, attrs, type)`.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <tenon/views.hpp>
#include <utility>

namespace tenon {

inline Node data_type(DType dtype) {
  Draft draft(DataType::kKind);
  draft.integer = dtype.packed();
  return draft.make();
}

inline Node pointer_type(DType element, std::string_view scope = "global") {
  return make(PointerType::kKind, {element.is_void() ? Node() : data_type(element)},
              {{"scope", str(scope)}});
}

inline Node list(Nodes items = {}) { return make(List::kKind, std::move(items)); }
inline Node map(Attrs entries = {}) { return make(Map::kKind, {}, std::move(entries)); }

inline Node tensor_type(Node shape, DType element) {
  return make(TensorType::kKind, {shape, data_type(element)});
}

// An int32 if it fits, else an int64, as a bare number is in TVMScript.
inline Node integer(int64_t value);

inline Node broadcast(Node value, int lanes) {
  return lanes == 1 ? value : make(Broadcast::kKind, {value, integer(lanes)});
}

// A vector dtype gives a broadcast. The kernel rounds the value to the dtype.
inline Node real(double value, DType dtype = kFloat32) {
  Draft draft(Float::kKind);
  draft.type = data_type(dtype.scalar());
  draft.real = value;
  return broadcast(draft.make(), dtype.lanes);
}

// The number in any dtype: wrapped for an integer, converted for a float, broadcast for a vector.
inline Node integer(int64_t value, DType dtype) {
  if (dtype.is_float()) return real(static_cast<double>(value), dtype);
  Draft draft(Int::kKind);
  draft.type = data_type(dtype.scalar());
  draft.integer = value;
  return broadcast(draft.make(), dtype.lanes);
}

inline Node integer(int64_t value) {
  return integer(value, kInt32.wrap(value) == value ? kInt32 : kInt64);
}

inline Node boolean(bool value) { return integer(value ? 1 : 0, kBool); }

inline Node integer_list(const std::vector<int64_t>& values) {
  Nodes items;
  items.reserve(values.size());
  for (const int64_t value : values) items.push_back(integer(value));
  return list(std::move(items));
}

template <typename Element>
Node blob(Node type, std::span<const Element> elements) {
  const std::string_view bytes(reinterpret_cast<const char*>(elements.data()),
                               elements.size_bytes());
  return make(Blob::kKind, {}, {}, type, bytes);
}

inline Node var(std::string_view name, Node type) { return make(Var::kKind, {}, {}, type, name); }
inline Node var(std::string_view name, DType dtype = kInt32) { return var(name, data_type(dtype)); }
inline Node global(std::string_view name) { return make(Global::kKind, {}, {}, {}, name); }

// A row-major view of the storage that the variable `data` points to.
inline Buffer buffer_over(Node data, std::string_view name, Node shape, DType element) {
  return Buffer(make(Buffer::kKind, {data, shape}, {}, data_type(element), name));
}

// A buffer with a pointer of its own: a parameter, or something to `allocate_buffer`.
inline Buffer buffer(std::string_view name, Node shape, DType element,
                     std::string_view scope = "global") {
  return buffer_over(var(name, pointer_type(element, scope)), name, shape, element);
}

inline Node seq(Nodes statements = {}) { return make(Seq::kKind, std::move(statements)); }
inline Node let(Node variable, Node value) { return make(Let::kKind, {variable, value}); }
inline Node decl_buffer(Node view) { return make(DeclBuffer::kKind, {view}); }
inline Node evaluate(Node value) { return make(Evaluate::kKind, {value}); }

inline Node allocate_buffer(Buffer view) {
  return seq({make(Allocate::kKind, {view.data(), view.shape()}), decl_buffer(view)});
}

inline Node load(Node from, Nodes indices) {
  indices.insert(indices.begin(), from);
  return make(Load::kKind, std::move(indices));
}

inline Node address_of(Node within, Nodes indices) {
  indices.insert(indices.begin(), within);
  return make(AddressOf::kKind, std::move(indices));
}

inline Node store(Node to, Nodes indices, Node value) {
  indices.insert(indices.begin(), {to, value});
  return make(Store::kKind, std::move(indices));
}

inline Node for_loop(Node counter, Node start, Node stop, Node body,
                     std::string_view mode = "serial") {
  return make(For::kKind, {counter, start, stop, body}, {{"mode", str(mode)}});
}

inline Node if_then(Node condition, Node then, Node otherwise = {}) {
  return make(If::kKind, {condition, then, otherwise});
}

inline Node ramp(Node base, int64_t stride, int lanes) {
  if (lanes == 1) return base;
  return make(Ramp::kKind, {base, integer(stride, base.dtype()), integer(lanes)});
}

inline Node cast(DType to, Node value) {
  if (value.dtype() == to) return value;
  if (value.is<Int>() && to.is_integer() && to.lanes == 1) return integer(value.integer(), to);
  return make(Cast::kKind, {value}, {}, data_type(to));
}

inline Node reinterpret(DType to, Node value) {
  return value.dtype() == to ? value : make(Reinterpret::kKind, {value}, {}, data_type(to));
}

// Operands must have one dtype; a plain number takes the other side's. Integer constants, and the
// integers 0 and 1, are folded, which keeps generated index arithmetic readable.
inline Node operator+(Node a, Node b) {
  if (a.is<Int>() && b.is<Int>()) {
    return integer(static_cast<int64_t>(static_cast<uint64_t>(a.integer()) + b.integer()),
                   a.dtype());
  }
  if (a.constant() == 0) return b;
  return b.constant() == 0 ? a : make(Add::kKind, {a, b});
}

inline Node operator-(Node a, Node b) {
  if (a.is<Int>() && b.is<Int>()) {
    return integer(static_cast<int64_t>(static_cast<uint64_t>(a.integer()) - b.integer()),
                   a.dtype());
  }
  return b.constant() == 0 ? a : make(Sub::kKind, {a, b});
}

inline Node operator*(Node a, Node b) {
  if (a.is<Int>() && b.is<Int>()) {
    return integer(static_cast<int64_t>(static_cast<uint64_t>(a.integer()) * b.integer()),
                   a.dtype());
  }
  if (a.constant() == 1) return b;
  return b.constant() == 1 ? a : make(Mul::kKind, {a, b});
}

inline Node operator+(Node a, int64_t b) { return a + integer(b, a.dtype()); }
inline Node operator-(Node a, int64_t b) { return a - integer(b, a.dtype()); }
inline Node operator*(Node a, int64_t b) { return a * integer(b, a.dtype()); }

// For the other binary kinds: `binary<Min>(a, b)`, `binary<Lt>(i, 37)`.
template <typename View>
Node binary(Node a, Node b) {
  return make(View::kKind, {a, b});
}

template <typename View>
Node binary(Node a, int64_t b) {
  return binary<View>(a, integer(b, a.dtype()));
}

}  // namespace tenon
