#include "tvmscript/read/value.hpp"

#include <algorithm>
#include <cmath>

#include "tvmscript/python/syntax.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

std::string describe(const Value& value) {
  switch (value.tag) {
    case Value::kNone: return "None";
    case Value::kBool: return "a boolean";
    case Value::kInt: return "an integer";
    case Value::kFloat: return "a float";
    case Value::kText: return "the text " + in_quotes(value.text.substr(0, 40));
    case Value::kSequence: return "a list";
    case Value::kDict: return "a dict";
    case Value::kSlice: return "a slice";
    case Value::kAccess: return fmt::format("an element of '{}'", value.node.text());
    case Value::kPath: return fmt::format("'{}'", value.text);
    case Value::kOpening: return "a statement";
    case Value::kThread:
      return value.node ? "a thread index" : "a thread that is not launched here";
    default: break;
  }
  if (value.node.is<Buffer>()) return fmt::format("the buffer '{}'", value.node.text());
  if (value.node.type().is<DataType, PointerType>()) {
    return "a value of type " + value.node.dtype().name();
  }
  return value.node.type() ? "a tensor or tuple" : fmt::format("a '{}'", value.node.kind_name());
}

DType parse_dtype(const Value& value, std::string_view name) {
  if (const std::optional<DType> dtype = DType::parse(name)) return *dtype;
  throw Error(value.where,
              fmt::format("{} is not a dtype that tenon has{}", in_quotes(name),
                          suggestion(name, {"bool", "int8", "int16", "int32", "int64", "uint8",
                                            "uint16", "uint32", "uint64", "float16", "bfloat16",
                                            "float32", "float64", "handle"})));
}

// An integer expression as a constant plus multiples of other expressions.
struct Linear {
  uint64_t constant = 0;
  std::vector<std::pair<Node, uint64_t>> terms;

  void add(Node node, uint64_t factor) {
    if (node.is<Int>()) {
      constant += factor * node.integer();
    } else if (node.is<Add, Sub>()) {
      add(node[0], factor);
      add(node[1], node.is<Add>() ? factor : -factor);
    } else if (node.is<Mul>() && (node[0].is<Int>() || node[1].is<Int>())) {
      const size_t scale = node[0].is<Int>() ? 0 : 1;
      add(node[1 - scale], factor * node[scale].integer());
    } else {
      const auto same = [&](const auto& term) { return equal(term.first, node); };
      // A term that finds no partner only makes the length unknown, so the search can be short.
      const auto recent = terms.end() - std::min<ptrdiff_t>(std::ssize(terms), 64);
      const auto found = std::find_if(recent, terms.end(), same);
      (found != terms.end() ? found->second : terms.emplace_back(node, 0).second) += factor;
    }
  }
};

// A bare bound takes the dtype of the other one.
std::pair<Node, Node> bounds_of(const Value& slice, Node extent) {
  const Value start = slice.items()[0] ? slice.items()[0] : Value::of_integer(0);
  const Value stop = slice.items()[1] ? slice.items()[1] : Value(extent);
  Node bounds[] = {as_expr(start), as_expr(stop)};
  if (start.is_bare() || stop.is_bare()) promote(bounds);
  return {bounds[0], bounds[1]};
}

Node ramp_of(const Value& slice, Node extent) {
  const auto [start, stop] = bounds_of(slice, extent);
  const int64_t step = slice.items()[2] ? as_constant(slice.items()[2]) : 1;
  const int64_t length = distance(start, stop).value_or(0);
  if (step <= 0 || length <= 0 || (length - 1) / step >= 0xFFFF || !start.dtype().is_integer()) {
    throw Error(slice.where, "a slice in a load or store needs a constant length, from 1 to 65535");
  }
  return ramp(start, step, static_cast<int>((length - 1) / step + 1));
}

void check_rank(const Value& access) {
  const size_t rank = Buffer(access.node).shape().size();
  if (access.items().size() == rank) return;
  throw Error(access.where, fmt::format("'{}' has {} dimensions, but {} indices are given",
                                        access.node.text(), rank, access.items().size()));
}

}  // namespace

Value::Value(Tag kind, Values items, Node from)
    : tag(kind), node(from), parts(std::make_shared<const Values>(std::move(items))) {
  for (const Value& item : *parts) depth = std::max(depth, item.depth + 1);
  Nesting::check(depth, current_location());
}

Value Value::of_integer(BigInt number, Tag kind) {
  if (number < INT64_MIN || number > UINT64_MAX)
    throw Error("this integer does not fit in 64 bits");
  Value value(kind);
  value.integer = number;
  return value;
}

Value Value::of_real(double number) {
  Value value(kFloat);
  value.real = number;
  return value;
}

const Values& Value::items() const {
  static const Values kEmpty;
  return parts ? *parts : kEmpty;
}

Value opened(Opening opening) {
  Value value(Value::kOpening);
  value.opening = std::make_shared<const Opening>(std::move(opening));
  return value;
}

Error mismatch(const Value& value, std::string_view wanted) {
  const At at(value.where);
  if (value.tag == Value::kPath && !value.text.starts_with("T.") && !value.text.starts_with("R.")) {
    return needs_python(value.where, describe(value));
  }
  return Error(fmt::format("expected {}, found {}", wanted, describe(value)));
}

Values items_of(const Value& value) {
  return value.tag == Value::kSequence ? value.items() : Values{value};
}

std::string_view as_text(const Value& value) {
  if (value.tag != Value::kText) throw mismatch(value, "a string");
  return value.text;
}

int64_t as_constant(const Value& value) {
  if (value.node.is<Int>()) return value.node.integer();
  if (value.tag != Value::kInt && value.tag != Value::kBool) {
    throw mismatch(value, "a constant integer");
  }
  return literal(value, kInt64).integer();
}

DType as_dtype(const Value& value) {
  const Node type = as_type(value);
  if (!type.is<DataType>()) throw mismatch(value, "a dtype");
  return type.dtype();
}

Node as_type(const Value& value) {
  if (value.tag == Value::kText) {
    return data_type(value.text.empty() ? kVoid : parse_dtype(value, value.text));
  }
  if (value.tag == Value::kPath && value.text.starts_with("T.")) {
    return data_type(parse_dtype(value, value.text.substr(2)));
  }
  if (value.tag == Value::kDeclared && value.node.is<Var>()) return value.node.type();
  if (value.tag != Value::kNode || value.node.category() != "type") throw mismatch(value, "a type");
  return value.node;
}

Node as_node(const Value& value) {
  const At at(value.where);
  switch (value.tag) {
    case Value::kNone:
    case Value::kNode: return value.node;
    case Value::kBool: return boolean(value.integer != 0);
    case Value::kInt:
      return value.integer > INT64_MAX ? literal(value, kUInt64) : integer(as_constant(value));
    case Value::kFloat: return real(value.real);
    case Value::kText: return str(value.text);
    case Value::kSequence: {
      Nodes items;
      for (const Value& item : value.items()) items.push_back(as_node(item));
      return list(std::move(items));
    }
    case Value::kDict: {
      Attrs entries;
      for (size_t index = 0; index < value.items().size(); index += 2) {
        entries.emplace_back(as_text(value.items()[index]), as_node(value.items()[index + 1]));
      }
      return map(std::move(entries));
    }
    // An unnamed T.handle("int8") is the type, not a variable of it.
    case Value::kDeclared:
      return value.node.type().is<PointerType>() ? value.node.type() : value.node;
    case Value::kAccess:
    case Value::kMutable: return load(value.node, indices_of(value));
    case Value::kPath:
      if (value.text.starts_with("T.") && DType::parse(value.text.substr(2))) return as_type(value);
      break;
    case Value::kThread:
      if (value.node) return value.node;
      break;
    default: break;
  }
  throw mismatch(value, "a value");
}

Node as_expr(const Value& value) {
  const Node node = as_node(value);
  if (!node.type().is<DataType, PointerType>() || node.is<Buffer>()) {
    throw mismatch(value, "a scalar or vector expression");
  }
  return node;
}

Node as_condition(const Value& value) {
  const Node node = as_expr(value);
  if (!node.dtype().is_integer()) return node;
  return node.is<Int>() ? boolean(node.integer() != 0) : binary<Ne>(node, 0);
}

Node as_pointer(const Value& value) {
  if (value.tag == Value::kAccess && !value.node.dtype().is_handle()) {
    return address_of(value.node, indices_of(value));
  }
  if (value.tag != Value::kAccess && value.node.is<Buffer>()) return Buffer(value.node).data();
  return value.tag == Value::kDeclared ? value.node : as_expr(value);
}

Node as_region(const Value& value) {
  if (value.node.is<Region>()) return value.node;
  if (!value.node.is<Buffer>()) throw mismatch(value, "a region such as A[i, 0:4]");
  const At at(value.where);
  if (value.tag == Value::kAccess) check_rank(value);
  const Value whole(Value::kSlice, Values(3));
  Nodes starts;
  Nodes stops;
  for (const Node extent : Buffer(value.node).shape()) {
    const Value& index = value.tag == Value::kAccess ? value.items()[starts.size()] : whole;
    if (index.tag == Value::kSlice) {
      if (index.items()[2]) throw Error(index.where, "a region cannot have a step");
      const auto [start, stop] = bounds_of(index, extent);
      starts.push_back(start);
      stops.push_back(stop);
    } else if (const Ramp lanes{as_expr(index)}) {
      starts.push_back(lanes.base());
      stops.push_back(lanes.base() + (lanes.stride() * (lanes.lanes().integer() - 1) + 1));
    } else {
      starts.push_back(as_expr(index));
      stops.push_back(starts.back() + 1);
    }
  }
  return make(Region::kKind, {value.node, list(starts), list(stops)});
}

Node as_graph_value(const Value& value) {
  if (value.tag != Value::kSequence) return as_node(value);
  const At at(value.where);
  Nodes items;
  for (const Value& item : value.items()) items.push_back(as_graph_value(item));
  return make(Tuple::kKind, std::move(items));
}

Buffer as_buffer(const Value& value) {
  if (value.tag == Value::kAccess || !value.node.is<Buffer>()) throw mismatch(value, "a buffer");
  return Buffer(value.node);
}

void merge(std::optional<Attrs>& into, const Value& dict) {
  if (dict.tag != Value::kDict) throw mismatch(dict, "a dict");
  if (!into) into.emplace();
  for (const auto& entry : as_node(dict).attrs()) into->push_back(entry);
}

Nodes indices_of(const Value& access) {
  if (access.tag == Value::kMutable) return {integer(0)};
  check_rank(access);
  Nodes indices;
  for (const Value& index : access.items()) {
    const Node extent = Buffer(access.node).shape()[indices.size()];
    indices.push_back(index.tag == Value::kSlice ? ramp_of(index, extent) : as_expr(index));
  }
  return indices;
}

std::optional<int64_t> distance(Node from, Node to) {
  if (to.is<Add>() && to[1].is<Int>() && equal(to[0], from)) return to[1].integer();
  Linear difference;
  difference.add(to, 1);
  difference.add(from, -1);
  for (const auto& [term, factor] : difference.terms) {
    if (factor != 0) return std::nullopt;
  }
  return static_cast<int64_t>(difference.constant);
}

bool is_numeric(DType dtype) { return dtype.is_integer() || dtype.is_float() || dtype.is_bool(); }

Node literal(const Value& number, DType dtype) {
  const At at(number.where);
  if (dtype.is_float()) return real(number.as_double(), dtype);
  if (!is_numeric(dtype)) throw Error("a number cannot be a " + dtype.name());
  const BigInt limit =
      BigInt{1} << (dtype.is_bool() ? 1 : dtype.bits - (dtype.is_signed() ? 1 : 0));
  BigInt whole = number.integer;
  if (number.tag == Value::kFloat) {
    whole = std::abs(number.real) < 0x1p65 ? static_cast<BigInt>(number.real) : limit;
  }
  if (whole >= limit || whole < (dtype.is_signed() ? -limit : 0)) {
    throw Error(
        fmt::format("{:.20g} does not fit in {}", number.as_double(), dtype.scalar().name()));
  }
  return integer(static_cast<int64_t>(whole), dtype);
}

Node converted(Node value, DType to) {
  const DType from = value.dtype();
  if (from == to || !is_numeric(from) || !is_numeric(to)) return value;
  if (from.lanes == 1 && to.lanes != 1) return broadcast(converted(value, to.scalar()), to.lanes);
  if (from.lanes != to.lanes) {
    throw Error(fmt::format("{} and {} differ in their lanes", from.name(), to.name()));
  }
  if (value.is<Int>() && (from != kUInt64 || !to.is_float())) return integer(value.integer(), to);
  if (value.is<Float>() && to.is_float()) return real(value.real(), to);
  return make(Cast::kKind, {value}, {}, data_type(to));
}

Node refined(Node node, const Value& written) {
  return written.tag == Value::kFloat && node.dtype().is_float() ? literal(written, node.dtype())
                                                                 : node;
}

void promote(std::span<Node> operands) {
  const auto rank = [](DType dtype) {
    return std::tuple(dtype.is_float(), !dtype.is_bool(), dtype.bits, dtype.is_unsigned());
  };
  DType common = operands[0].dtype();
  for (const Node operand : operands) {
    const DType dtype = operand.dtype();
    if (!is_numeric(dtype) || !operand.type().is<DataType>() || operand.is<Buffer>()) return;
    common = (rank(dtype) > rank(common) ? dtype : common)
                 .with_lanes(std::max(dtype.lanes, common.lanes));
  }
  for (Node& operand : operands) operand = converted(operand, common);
}

}  // namespace tenon::tvmscript
