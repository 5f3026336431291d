// What an expression of the script stands for, and its conversions to nodes.
//
// A conversion is the identity on whatever is already valid IR, so printed text reads back exactly.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <tenon/build.hpp>
#include <vector>

#include "tvmscript/read/dialect.hpp"

namespace tenon::tvmscript {

struct Expr;
struct Value;
struct Opening;
using Values = std::vector<Value>;

// Holds every int64 and uint64.
__extension__ using BigInt = __int128;

struct Value {
  enum Tag : uint8_t {
    kNone,
    kBool,  // these three are bare Python numbers, which have no dtype yet
    kInt,
    kFloat,
    kText,
    kSequence,
    kDict,      // keys and values in turn
    kSlice,     // start, stop, step
    kNode,      // an expression, a type or anything else that is already IR
    kDeclared,  // a new variable or buffer, which an assignment names without a `let`
    kAccess,    // buffer[items]: a load, a region or an address, as its place demands
    kMutable,   // a scalar that lives in a buffer of one element
    kThread,    // from T.env_thread, with its tag in `text`; `node` is set while it is launched
    kPath,      // a dotted name in `text`, such as T.axis
    kLambda,    // in `syntax`; only T.comm_reducer takes one
    kOpening    // a statement that still lacks its body
  };

  Tag tag = kNone;
  bool is_alias = false;  // from T.meta_var: a name stands for the expression, not for its value
  TenonLocation where{};
  int depth = 0;  // of nested lists
  Node node;
  double real = 0;
  BigInt integer = 0;
  std::string_view text;
  const Expr* syntax = nullptr;  // the name that it was looked up by
  std::shared_ptr<const Values> parts;
  std::shared_ptr<const Opening> opening;

  Value() = default;
  Value(Node from) : tag(from ? kNode : kNone), node(from) {}
  explicit Value(Tag kind, Node from = {}) : tag(kind), node(from) {}
  Value(Tag kind, Values items, Node from = {});
  Value(Tag kind, std::string_view words) : tag(kind), text(words) {}
  static Value of_integer(BigInt number, Tag kind = kInt);
  static Value of_real(double number);

  explicit operator bool() const { return tag != kNone; }
  [[nodiscard]] bool is_bare() const { return tag == kBool || tag == kInt || tag == kFloat; }
  [[nodiscard]] double as_double() const {
    return tag == kFloat ? real : static_cast<double>(integer);
  }
  [[nodiscard]] const Values& items() const;
};

struct BlockParts {
  Nodes axes;
  Nodes decls;
  Node where;
  Node reads;
  Node writes;
  Node init;
  std::optional<Attrs> annotations;
};

struct Opening {
  std::function<Node(Node body)> close;  // gives the statement, or none if there is nothing to add
  Value bound{};                         // what `as` or `for` names
  bool is_loop = false;
  bool is_transparent = false;  // names that are bound in it outlive it
  std::string_view rebinds{};   // a name that stands for `bound` in the body
  std::shared_ptr<BlockParts> block{};
};

Value opened(Opening opening);

// The error "expected <wanted>, found <what the value is>".
Error mismatch(const Value& value, std::string_view wanted);

// A sequence's items, or the value alone.
Values items_of(const Value& value);

std::string_view as_text(const Value& value);
int64_t as_constant(const Value& value);
DType as_dtype(const Value& value);
Node as_type(const Value& value);
Node as_node(const Value& value);
Node as_expr(const Value& value);
Node as_condition(const Value& value);
Node as_pointer(const Value& value);
Node as_region(const Value& value);
Node as_graph_value(const Value& value);
Buffer as_buffer(const Value& value);

// Adds a dict's entries.
void merge(std::optional<Attrs>& into, const Value& dict);

// The indices of a load or store, in which a slice is a ramp.
Nodes indices_of(const Value& access);

// `to - from`, if that is a constant.
std::optional<int64_t> distance(Node from, Node to);

bool is_numeric(DType dtype);

// A bare number in a dtype that can hold it.
Node literal(const Value& number, DType dtype);

// Casts and broadcasts as needed. Literals are folded.
Node converted(Node value, DType to);

// `node`, which `written` was converted to, with all the digits of a bare float that it can hold.
Node refined(Node node, const Value& written);

// Brings operands to one dtype by TVM's rules.
void promote(std::span<Node> operands);

// In a shift or a bit operation, a bare number takes the other side's dtype and does not widen it.
bool works_on_bits(TenonKind kind);
void adapt_bare_number(std::span<Node> sides, const Value& a, const Value& b);

// A Python operator: folded on bare numbers, else IR.
Value apply_binary(std::string_view symbol, const Value& a, const Value& b,
                   Dialect dialect = Dialect::kUnknown);
Value apply_unary(std::string_view symbol, const Value& a);

}  // namespace tenon::tvmscript
