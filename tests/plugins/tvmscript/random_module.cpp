// Builds modules that use every kind, with awkward names, values and attributes.
#include "random_module.hpp"

#include <bit>
#include <cmath>
#include <random>
#include <string>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;
using namespace std::string_view_literals;

constexpr std::string_view kWords[] = {"i",
                                       "i",
                                       "i_1",
                                       "A",
                                       "x",
                                       "T",
                                       "R",
                                       "Module",
                                       "range",
                                       "for",
                                       "None",
                                       "cls",
                                       "acme",
                                       "float",
                                       "len",
                                       "tvm",
                                       "body",
                                       "dtype",
                                       "_type",
                                       "_text",
                                       "private",
                                       "",
                                       "9lives",
                                       "a b",
                                       "a.b",
                                       "größe",
                                       "重み",
                                       "int8",
                                       "tirx.k",
                                       "\"\"\"",
                                       "\\",
                                       "\n\r\t",
                                       "\xff\xfe",
                                       "\0z"sv,
                                       "\u2028\U0001F600",
                                       "'); import os #",
                                       "{x}",
                                       "f0",
                                       "A_handle"};

constexpr DType kIntegers[] = {kInt32, kInt32, kInt64, kInt8, kInt16, kUInt8, kUInt32, kUInt64};
constexpr DType kFloats[] = {kFloat32, kFloat64, kFloat16, kBFloat16};

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  Node module() {
    Nodes functions;
    for (int index = 0; index < 24; ++index) {
      scope_.clear();
      // Functions need distinct names, and the first few are as awkward as any.
      std::string name(index < 6 ? kWords[first_name_ + 5 * index] : "");
      if (index >= 6) name = std::string("f").append(std::to_string(index));
      functions.push_back(index % 4 == 3 ? graph(name) : func(name));
    }
    scope_.clear();
    const Node grid = make(find_kind("acme.grid"), {}, extras({{"shape", integer_list({2, 3})}}));
    const Node target = make(Target::kKind, {}, {{"name", word()}, {"codegen", word()}});
    return make(Module::kKind, functions,
                extras({{"attrs", maybe_map()},
                        {"infos", map({{"grid", list({grid})}, {"targets", list({target})}})}}));
  }

 private:
  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool one_in(size_t count) { return below(count) == 0; }

  template <typename Items>
  auto pick(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  template <typename Item>
  Item among(std::initializer_list<Item> items) {
    return pick(items);
  }

  Node word() { return str(pick(kWords)); }
  DType index_dtype() { return one_in(3) ? pick(kIntegers) : kInt32; }
  DType number_dtype() { return one_in(2) ? pick(kIntegers) : pick(kFloats); }
  DType any_dtype() { return (one_in(6) ? kBool : number_dtype()).with_lanes(one_in(6) ? 4 : 1); }
  std::string_view any_scope() { return one_in(8) ? pick(kWords) : one_in(2) ? "global" : "local"; }

  Node literal(DType dtype) {
    if (dtype.is_float()) {
      return real(among({0.0, -0.0, 0.1, -1.5, 1e-42, 5e-324, 1e22, std::nan(""), HUGE_VAL,
                         -HUGE_VAL, std::bit_cast<double>(random_()),
                         double{std::bit_cast<float>(uint32_t(random_()))}}),
                  dtype);
    }
    return integer(among<int64_t>({0, 0, 1, -1, 7, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX,
                                   int64_t(random_())}),
                   dtype);
  }

  Node constant(Node type) {
    int64_t size = type.dtype().bytes();
    for (const Node extent : type[0]) size *= extent.integer();
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(one_in(2) ? below(2) : below(256));
    return make(Blob::kKind, {}, extras(), type, bytes);
  }

  Node anything() {
    if (depth_ > 6) return word();
    const Deeper deeper(depth_);
    switch (below(9)) {
      case 0: return make(List::kKind, {anything(), Node(), anything()}, extras());
      case 1: return map({{pick(kWords), anything()}, {pick(kWords), anything()}});
      case 2: return one_in(2) ? data_type(any_dtype()) : pointer_type(kVoid, any_scope());
      case 3: return constant(tensor(any_dtype()));
      case 4: return expr(any_dtype());
      case 5: return one_in(2) ? region() : some_buffer();
      case 6: return callees_.empty() ? list() : global(pick(callees_).text());
      case 7: return literal(any_dtype().scalar());
      default: return word();
    }
  }

  Attrs extras(Attrs attrs = {}) {
    if (one_in(12)) attrs.insert(attrs.begin(), {pick(kWords), anything()});
    // One kind lists this name.
    if (!attrs.empty() && attrs[0].first == "dtype") attrs[0].second = word();
    return attrs;
  }

  Node maybe_map() {
    return one_in(2) ? Node() : one_in(4) ? map() : map({{pick(kWords), anything()}});
  }
  Node node(TenonKind kind, Nodes operands, Attrs attrs = {}, Node type = {}) {
    return make(kind, std::move(operands), extras(std::move(attrs)), type,
                one_in(60) ? pick(kWords) : "");
  }

  Node new_var(Node type) {
    return make(Var::kKind, {}, extras({{"label", one_in(8) ? word() : Node()}}), type,
                pick(kWords));
  }
  Node new_var(DType dtype) { return new_var(data_type(dtype)); }
  Node bound(Node entity) { return scope_.emplace_back(entity); }

  template <typename Test>
  Node in_scope(Test test) {
    Nodes found;
    std::copy_if(scope_.begin(), scope_.end(), std::back_inserter(found), test);
    return found.empty() ? Node() : pick(found);
  }
  Node some_buffer() {
    return in_scope([](Node each) { return each.is<Buffer>(); });
  }
  Node some_pointer() {
    return in_scope([](Node each) { return each.is<Var>() && each.dtype().is_handle(); });
  }

  Node extents(size_t rank, const Nodes& symbols = {}) {
    Nodes items;
    while (items.size() < rank) {
      items.push_back(!symbols.empty() && one_in(2) ? pick(symbols) + below(2)
                                                    : integer(below(10), index_dtype()));
    }
    return list(items);
  }

  Node tensor(DType element, const Nodes& symbols = {}) {
    return make(TensorType::kKind, {extents(below(3), symbols), data_type(element)},
                one_in(8) ? Attrs{{"unit", word()}} : Attrs{});
  }

  Node new_buffer(Node data, DType element, size_t rank, const Nodes& symbols) {
    return make(Buffer::kKind,
                {data, extents(rank, symbols), one_in(6) ? extents(rank, symbols) : Node(),
                 one_in(6) ? extents(1, symbols)[0] : Node()},
                extras({{"label", one_in(6) ? word() : Node()},
                        {"offset", one_in(6) ? integer(64) : Node()}}),
                data_type(element), pick(kWords));
  }

  // One that binds its pointer and its symbols.
  Node matched_buffer(Nodes symbols) {
    if (one_in(3)) symbols.push_back(new_var(index_dtype()));
    const DType element = any_dtype();
    const Node data = new_var(one_in(8) ? data_type(kHandle) : pointer_type(element, any_scope()));
    return new_buffer(data, element, below(3), symbols);
  }

  void bind_matched(Node entity) {
    for (const Node part : {entity, entity[1], entity[2], entity[3], entity.type()}) {
      visit(part, [&](Node each) {
        if (each.is<Var, Buffer>()) bound(each);
      });
    }
  }

  Nodes indices(Node buffer, int last_lanes = 1) {
    Nodes all;
    while (all.size() < shape_of(buffer).size()) {
      all.push_back(expr(
          index_dtype().with_lanes(all.size() + 1 == shape_of(buffer).size() ? last_lanes : 1)));
    }
    return all;
  }

  Node region() {
    const Node buffer = some_buffer();
    if (!buffer) return {};
    const Nodes starts = indices(buffer);
    Nodes stops = indices(buffer);
    for (size_t axis = 0; axis < stops.size(); ++axis) {
      if (one_in(2)) stops[axis] = starts[axis] + 1;
    }
    return node(Region::kKind, {buffer, list(starts), list(stops)});
  }

  Node leaf(DType dtype) {
    const Node variable =
        in_scope([&](Node each) { return each.is<Var>() && each.type() == data_type(dtype); });
    return variable && !one_in(3) ? variable : literal(dtype);
  }

  Node operation(DType dtype) {
    const auto two = [&](TenonKind kind, DType of) { return node(kind, {expr(of), expr(of)}); };
    if (dtype.is_bool()) {
      if (one_in(4)) return node(Not::kKind, {expr(dtype)});
      if (one_in(2)) return two(among({And::kKind, Or::kKind, Eq::kKind, BitXor::kKind}), dtype);
      return two(Eq::kKind + below(6), number_dtype().with_lanes(dtype.lanes));
    }
    if (one_in(8))
      return node(find_kind("acme.mix"), {expr(dtype), expr(dtype)},
                  {{"weight", literal(pick(kFloats))}, {"lambda", integer(below(2))}});
    if (!one_in(3))
      return two(among({Add::kKind, Sub::kKind, Mul::kKind, Div::kKind, Mod::kKind, Min::kKind,
                        Max::kKind}),
                 dtype);
    if (dtype.is_float()) {
      if (one_in(3)) return node(Fma::kKind, {expr(dtype), expr(dtype), expr(dtype)});
      return one_in(3) ? two(Pow::kKind, dtype)
                       : node(Abs::kKind + below(Nearbyint::kKind - Abs::kKind + 1), {expr(dtype)});
    }
    if (one_in(4)) return node(among({BitNot::kKind, Clz::kKind, Popcount::kKind}), {expr(dtype)});
    return two(among({FloorDiv::kKind, FloorMod::kKind, ShiftLeft::kKind, ShiftRight::kKind,
                      BitAnd::kKind, BitOr::kKind}),
               dtype);
  }

  Node vector(DType dtype) {
    const DType lane = dtype.scalar();
    if (dtype.is_integer() && !one_in(3)) {
      return node(Ramp::kKind, {expr(lane), one_in(3) ? expr(lane) : integer(1, lane),
                                integer(4, index_dtype())});
    }
    if (one_in(2)) return node(Broadcast::kKind, {expr(lane), integer(4)});
    return node(Shuffle::kKind, {list({expr(dtype), expr(lane)}), integer_list({4, 0, 2, 2})});
  }

  Node expr(DType dtype) {
    if (depth_ > 7 || one_in(3)) return leaf(dtype);
    const Deeper deeper(depth_);
    const Node type = data_type(dtype);
    const Node buffer =
        in_scope([&](Node each) { return each.is<Buffer>() && each.type() == type; });
    switch (below(14)) {
      case 0: return node(Cast::kKind, {expr(number_dtype().with_lanes(dtype.lanes))}, {}, type);
      case 1:
        return node(Reinterpret::kKind, {expr({TENON_CODE_UINT, dtype.bits, dtype.lanes})}, {},
                    type);
      case 2:
        return node(among({Select::kKind, IfThenElse::kKind}),
                    {expr(kBool), expr(dtype), expr(dtype)});
      case 3:
        return node(CallExtern::kKind,
                    {one_in(6) ? str("acme_copy") : word(), anything(), pointer()}, {}, type);
      case 4: return node(find_kind("acme.nameless"), {one_in(2) ? expr(dtype) : Node()}, {}, type);
      case 5: return node(find_kind("acme.peek"), {pointer(), anything()}, {}, type);
      case 6:
      case 7:
      case 8: {
        if (!buffer) return dtype.lanes > 1 ? vector(dtype) : operation(dtype);
        Nodes operands = indices(buffer);
        operands.insert(operands.begin(), buffer);
        return node(Load::kKind, operands);
      }
      default: return dtype.lanes > 1 && one_in(2) ? vector(dtype) : operation(dtype);
    }
  }

  Node pointer() {
    if (const Node buffer = some_buffer(); buffer && one_in(2))
      return address_of(buffer, indices(buffer));
    const Node variable = some_pointer();
    return variable ? variable
                    : node(Reinterpret::kKind, {literal(kUInt64)}, {}, pointer_type(kInt8));
  }

  // `variable` is in scope only there.
  Node body(Node variable = {}) {
    const size_t outer = scope_.size();
    if (variable) bound(variable);
    const Deeper deeper(depth_);
    Nodes statements;
    for (int64_t count = depth_ > 4 ? 0 : among({0, 1, 1, 2, 3, 6}); count > 0; --count) {
      statements.push_back(one_in(2) ? simple_statement() : compound_statement());
    }
    scope_.resize(outer);
    return one_in(10) ? node(Seq::kKind, statements) : seq(statements);
  }

  Node storage() {
    const DType element = any_dtype();
    const Node data = new_var(pointer_type(element, any_scope()));
    const Node view = new_buffer(data, element, below(3), {});
    const Attrs attrs{{"annotations", maybe_map()},
                      {"offset", one_in(4) ? integer(below(9)) : Node()}};
    const Node allocation =
        one_in(3) ? node(AllocateConst::kKind,
                         {data, constant(tensor(one_in(4) ? any_dtype() : element))}, attrs)
                  : node(Allocate::kKind, {data, view[1]}, attrs);
    const Node declaration = node(DeclBuffer::kKind, {view});
    bound(data);
    bound(view);
    return seq({allocation, declaration});
  }

  Node window() {
    const Node source = region();
    if (!source) return storage();
    const Node view = matched_buffer({});
    const Node match = node(MatchBuffer::kKind, {view, source});
    bind_matched(view);
    return match;
  }

  Node call() {
    const Func callee(pick(callees_));
    Nodes operands{global(callee.text())};
    for (const Node param : callee.params()) {
      operands.push_back(param.is<Buffer>() || param.dtype().is_handle() ? pointer()
                                                                         : expr(param.dtype()));
    }
    return node(Call::kKind, operands, {},
                callee.type() && !one_in(4) ? callee.type() : data_type(kVoid));
  }

  Node simple_statement() {
    const Node buffer = some_buffer();
    switch (below(12)) {
      case 0: return storage();
      case 1: return window();
      case 2: return node(Assert::kKind, {expr(kBool), word()});
      case 3:
        return node(Evaluate::kKind, {callees_.empty() || one_in(2) ? expr(any_dtype()) : call()});
      case 4:
        return one_in(2) ? node(StorageSync::kKind, {word()}) : node(Return::kKind, {anything()});
      case 5:
        return node(find_kind("acme.copy"), {pointer(), expr(kInt32), pointer()},
                    {{"wait", boolean(one_in(2))}});
      case 6:
      case 7:
      case 8:
        if (buffer) {
          const int lanes =
              shape_of(buffer).size() != 0 && buffer.dtype().lanes == 1 && one_in(3) ? 4 : 1;
          Nodes operands = indices(buffer, lanes);
          operands.insert(operands.begin(),
                          {buffer, expr(buffer.dtype().with_lanes(buffer.dtype().lanes * lanes))});
          return node(Store::kKind, operands);
        }
        [[fallthrough]];
      default: return binding(one_in(4) ? pointer() : expr(any_dtype()));
    }
  }

  Node binding(Node value) {
    const Node statement = node(Let::kKind, {new_var(value.type()), value});
    bound(statement[0]);
    return statement;
  }

  Node loop() {
    const DType dtype = index_dtype();
    const Node counter = new_var(dtype);
    const Nodes header{counter, one_in(4) ? expr(dtype) : integer(0, dtype), expr(dtype)};
    Attrs attrs;
    if (one_in(3)) {
      attrs = {
          {"mode", str(among({"serial", "parallel", "vectorized", "unroll", "thread_binding"}))},
          {"thread", one_in(2) ? word() : Node()},
          {"annotations", maybe_map()}};
    }
    loops_.push_back(header);
    bound(counter);
    const Node inner = one_in(3) ? loop() : one_in(3) ? block() : body();
    scope_.pop_back();
    loops_.pop_back();
    return node(For::kKind, {counter, header[1], header[2], inner}, attrs);
  }

  Node block() {
    const size_t outer = scope_.size();
    Nodes axes;
    for (int64_t count = below(4); count > 0; --count) {
      const DType dtype = index_dtype();
      Nodes parts{expr(dtype), one_in(2) ? expr(dtype) : integer(0, dtype), expr(dtype)};
      if (!loops_.empty() && !one_in(3)) parts = pick(loops_);
      axes.push_back(node(
          Axis::kKind, {new_var(parts[0].dtype()), parts[1], parts[2], parts[0]},
          {{"role", str(among({"spatial", "spatial", "reduce", "reduce", "scan", "opaque"}))}}));
      bound(axes.back()[0]);
    }
    const Node where = one_in(3) ? expr(kBool) : Node();
    Nodes decls;
    while (one_in(2)) decls.push_back(one_in(2) ? window() : storage());
    const auto regions = [&] {
      return one_in(3) ? Node() : some_buffer() ? list({region(), region()}) : list();
    };
    const Node whole = node(
        Block::kKind,
        {list(axes), where, list(decls), regions(), regions(), one_in(3) ? body() : Node(), body()},
        {{"name", word()}, {"annotations", maybe_map()}});
    scope_.resize(outer);
    return whole;
  }

  Node compound_statement() {
    const Node variable = new_var(index_dtype());
    switch (below(11)) {
      case 0: return node(While::kKind, {expr(kBool), body()});
      case 1: return node(If::kKind, {expr(kBool), body(), one_in(2) ? body() : Node()});
      case 2: return node(If::kKind, {expr(kBool), body(), if_then(expr(kBool), body(), body())});
      case 3: return node(Attr::kKind, {anything(), anything(), body()}, {{"key", word()}});
      case 4:
        return node(LaunchThread::kKind, {variable, expr(index_dtype()), body(variable)},
                    {{"thread", word()}});
      case 5: return node(find_kind("acme.repeat"), {variable, expr(kInt32), body(variable)});
      case 6:
        return node(find_kind("acme.race"),
                    {body(), one_in(2) ? body() : Node(), one_in(2) ? loop() : Node()});
      case 7:
        return node(find_kind("acme.span"), {body()},
                    {{"first", integer(below(9))}, {"count", integer(3)}});
      case 8: return block();
      default: return loop();
    }
  }

  Node function(TenonKind kind, std::string_view name, const Nodes& params, Node statements,
                Node type) {
    return make(kind,
                {make(List::kKind, params, {{"order", one_in(20) ? word() : Node()}}), statements},
                extras({{"attrs", maybe_map()}, {"hidden", boolean(one_in(2))}}), type, name);
  }

  Node func(std::string_view name) {
    const Nodes symbols{new_var(index_dtype())};
    Nodes params;
    for (int64_t count = below(5); count > 0; --count) {
      params.push_back(one_in(4) ? new_var(one_in(2) ? data_type(any_dtype())
                                                     : pointer_type(any_dtype(), any_scope()))
                                 : matched_buffer(one_in(2) ? symbols : Nodes()));
    }
    if (one_in(3)) params.insert(params.begin() + below(params.size() + 1), symbols[0]);
    for (const Node param : params) bind_matched(param);
    const Node statements = node(Seq::kKind, {body(), body()});
    return callees_.emplace_back(function(Func::kKind, name, params, statements,
                                          one_in(3) ? data_type(any_dtype()) : Node()));
  }

  Node graph_value() {
    const Node x = in_scope([](Node each) { return each.type().is_tensor_type(); });
    const Node tuple =
        in_scope([](Node each) { return each.type().is<TupleType>() && each.type().size() != 0; });
    switch (below(7)) {
      case 0: return constant(tensor(any_dtype()));
      case 1:
        return node(Tuple::kKind, one_in(4)   ? Nodes()
                                  : one_in(2) ? Nodes{x}
                                              : Nodes{x, graph_value()});
      case 2: return tuple ? node(TupleGet::kKind, {tuple, integer(0, index_dtype())}) : x;
      case 3: return node(Reshape::kKind, {x}, {}, x.type());
      default:
        return node(find_kind("acme.blur"), {x, one_in(2) ? constant(tensor(kInt8)) : Node()},
                    {{"radius", integer_list({1, below(3)})}},
                    one_in(3) ? make(find_kind("acme.spread"), x.type().operands(),
                                     {{"grid", str("grid[0]")}})
                              : x.type());
    }
  }

  Node graph(std::string_view name) {
    const Nodes symbols{new_var(index_dtype()), new_var(kInt64)};
    Nodes params{new_var(tensor(any_dtype(), symbols)), new_var(tensor(any_dtype(), symbols))};
    if (one_in(3)) params.insert(params.begin() + below(3), symbols[1]);
    for (const Node param : params) bind_matched(param);
    const size_t outer = scope_.size();
    Nodes statements;
    for (int64_t count = below(6); count > 0; --count) statements.push_back(binding(graph_value()));
    const Node result = graph_value();
    statements.push_back(node(Return::kKind, {result}));
    scope_.resize(outer);
    return function(Graph::kKind, name, params, seq(statements),
                    one_in(3) ? Node() : result.type());
  }

  struct Deeper {
    explicit Deeper(int& counter) : depth(++counter) {}
    ~Deeper() { --depth; }
    int& depth;
  };

  std::mt19937_64 random_;
  int64_t first_name_ = 1 + below(13);
  int depth_ = 0;
  Nodes scope_;
  Nodes callees_;
  std::vector<Nodes> loops_;  // counter, start and stop
};

}  // namespace

Node random_module(std::string_view /*path*/, std::string_view seed) {
  return Generator(std::stoull(std::string(seed))).module();
}
