// The file, its module and its functions.
#include "tvmscript/read/builtins.hpp"
#include "tvmscript/text.hpp"

namespace tenon::script {
namespace {

constexpr uint64_t kSpareWork = 10'000'000;

// A name that Python cannot spell is given to the decorator.
std::string_view name_in_ir(const Stmt& function) {
  for (const Expr* item : function.value->items) {
    if (item != nullptr && item->kind == Expr::kKeyword && item->text == "_text") {
      return item->items[0]->text;
    }
  }
  return function.name;
}

// `n = T.int32()`
bool declares_symbol(const Stmt& statement) {
  if (statement.kind != Stmt::kAssign || statement.target->kind != Expr::kName ||
      statement.value == nullptr || statement.value->kind != Expr::kCall) {
    return false;
  }
  const std::vector<const Expr*>& call = statement.value->items;
  return call.size() == 1 && call[0]->kind == Expr::kAttribute && DType::parse(call[0]->text);
}

void count_assignments(const Suite& suite, std::unordered_map<std::string_view, int>& counts) {
  for (const Stmt* statement : suite) {
    if (statement->kind == Stmt::kAssign && statement->target->kind == Expr::kName) {
      ++counts[statement->target->text];
    } else if (statement->kind == Stmt::kAssign && statement->target->kind == Expr::kSequence) {
      for (const Expr* item : statement->target->items) ++counts[item->text];
    }
    count_assignments(statement->body, counts);
    count_assignments(statement->otherwise, counts);
  }
}

}  // namespace

Node read_module(std::string_view /*path*/, std::string_view contents) {
  return Reader(contents).module();
}

Reader::Reader(std::string_view source) : work_limit_(kSpareWork + 4 * source.size()) {
  const std::vector<Token> tokens = tokenize(source, detail::state.location.file, arena_.strings);
  dialect = choose_dialect(source, tokens);
  file_ = parse_file(tokens, arena_);
  names.bind("tvm", {Value::kPath, "tvm"});
  for (const std::string_view root : kinds.roots()) names.bind(root, {Value::kPath, root});
}

Node Reader::module() {
  Draft module(Module::kKind);
  module.location.line = module.location.column = 1;
  announce(file_);
  const Stmt* module_class = nullptr;
  for (const Stmt* statement : file_) {
    if (statement->kind != Stmt::kClass) {
      define(*statement, module.operands);
      continue;
    }
    if (module_class != nullptr) {
      throw Error(statement->where,
                  fmt::format("a file holds one module, and '{}' on line {} is one",
                              module_class->name, module_class->where.line));
    }
    module_class = statement;
    define_class(*statement, module);
  }
  if (module_class == nullptr && module.operands.empty()) {
    for (const Stmt* statement : file_) {
      if (statement->kind != Stmt::kPython) continue;
      throw needs_python(statement->where,
                         fmt::format("'{}' has no TVMScript decorator: it", statement->name));
    }
    throw Error(module.location, "this file has no @T.prim_func and no @I.ir_module");
  }
  if (module_attrs) module.attrs.emplace_back("attrs", map(*module_attrs));
  if (global_infos) module.attrs.emplace_back("infos", map(*global_infos));
  return module.make();
}

// Functions may call those that are defined later.
void Reader::announce(const Suite& suite) {
  for (const Stmt* statement : suite) {
    if (statement->kind != Stmt::kFunction) continue;
    const At at(statement->where);
    const std::string_view name = name_in_ir(*statement);
    if (!globals_.emplace(statement->name, name).second) {
      throw Error(fmt::format("there are two functions named '{}'", statement->name));
    }
    definitions_.emplace(name, statement);
    if (names.find(statement->name) == nullptr) names.bind(statement->name, global(name));
  }
}

void Reader::define_class(const Stmt& statement, Draft& module) {
  const At at(statement.where);
  for (const std::string_view name : {std::string_view("cls"), statement.name}) {
    names.bind(name, {Value::kPath, "Module"});
  }
  announce(statement.body);
  Arguments arguments = decorator(*statement.value);
  if (arguments.callee != "I.ir_module") {
    throw needs_python(statement.value->where, fmt::format("the decorator '{}'", arguments.callee));
  }
  module.location = statement.where;
  module.attrs = attributes(Module::kKind, arguments);
  payload(module, arguments);
  arguments.finish();

  for (const Stmt* member : statement.body) define(*member, module.operands);
}

void Reader::define(const Stmt& statement, Nodes& functions) {
  const At at(statement.where);
  if (statement.kind == Stmt::kFunction) return functions.push_back(read_function(statement));
  if (statement.kind == Stmt::kImport) {
    std::string_view path;
    for (const std::string_view part : split(statement.value->text, '.')) {
      path = intern(fmt::format("{}{}{}", path, path.empty() ? "" : ".", part));
    }
    // Whatever is imported as T is taken to be TVM's T.
    const auto& roots = kinds.roots();
    const bool is_root = std::count(roots.begin(), roots.end(), statement.name) != 0;
    return names.bind(statement.name, {Value::kPath, is_root ? statement.name : path});
  }
  if (statement.kind == Stmt::kPython)
    return names.bind(statement.name, {Value::kPath, statement.name});
  if (statement.kind == Stmt::kAssign && statement.value != nullptr && statement.name.empty()) {
    const uint64_t before = work_;
    const Value value = evaluate(*statement.value, {statement.target});
    return assign(*statement.target, value, work_ - before);
  }
  if (statement.kind != Stmt::kExpression || evaluate(*statement.value)) {
    throw needs_python(statement.where, "this statement outside a function");
  }
}

Arguments Reader::decorator(const Expr& expr) {
  Arguments arguments;
  const Value head = evaluate(expr.kind == Expr::kCall ? *expr.items[0] : expr);
  if (head.tag != Value::kPath) throw mismatch(head, "a decorator");
  arguments.callee = head.text;
  if (expr.kind == Expr::kCall) add_arguments(expr, arguments);
  for (const char* ignored : {"check_well_formed", "s_tir", "pure"}) arguments.keyword(ignored);
  return arguments;
}

Reader::Annotation Reader::annotation(const Expr& expr, const Expr& target) {
  const bool is_subscript = expr.kind == Expr::kSubscript && expr.items.size() > 1;
  const Expr& head = is_subscript ? *expr.items[0] : expr;
  const std::string_view word = head.kind == Expr::kAttribute ? head.text : "";
  if (word == "let" || (word == "Annotated" && is_subscript && expr.items.size() == 3)) {
    Annotation inner = is_subscript ? annotation(*expr.items[1], target) : Annotation();
    inner.is_let = true;
    if (word == "Annotated") inner.attrs = as_node(evaluate(*expr.items[2])).attrs();
    return inner;
  }
  if (word == "Buffer" && !is_subscript) throw Error(expr.where, "T.Buffer needs a shape");
  Annotation stated;
  const Value value = evaluate(expr, {&target});
  stated.type = value.node.is<Buffer>() ? value.node : as_type(value);
  return stated;
}

Node Reader::result_type_of(std::string_view function) {
  const auto found = definitions_.find(function);
  const Expr* stated = found != definitions_.end() ? found->second->annotation : nullptr;
  const Value type = stated != nullptr ? evaluate(*stated) : Value();
  return type ? as_type(type) : data_type(kVoid);
}

void Reader::read_parameter(const Stmt& parameter) {
  const At at(parameter.where);
  FunctionState& state = function();
  const std::string_view name = parameter.target->text;
  if (parameter.value != nullptr) throw Error("a parameter cannot have a default");
  if (parameter.annotation == nullptr) return state.params.push_back({});
  const Annotation stated = annotation(*parameter.annotation, *parameter.target);
  Node param = stated.type;
  // A constant of the file may serve several parameters as their type.
  if (param.is<Buffer>() && parameter.annotation->kind == Expr::kName) {
    param = param.with_operand(Buffer::Slot::data, param[0].with_text(name)).with_text(name);
  }
  if (!param.is<Buffer>()) {
    // An earlier shape may have named it in a string.
    const auto symbol = state.symbols.find(name);
    const bool is_known = symbol != state.symbols.end() && symbol->second.type() == stated.type;
    param = is_known ? symbol->second : make(Var::kKind, {}, stated.attrs, stated.type, name);
  }
  if (param.is<Var>() && param.dtype().is_handle()) state.handles[param] = state.params.size();
  state.params.push_back(param);
  names.bind(name, param);
}

Node Reader::read_function(const Stmt& definition) {
  const Expr& marked = *definition.value;
  const Value head = evaluate(marked.kind == Expr::kCall ? *marked.items[0] : marked);
  if (head.text != "T.prim_func" && head.text != "R.function") {
    const std::string hint = suggestion(head.text, {"T.prim_func", "R.function"});
    if (hint.empty())
      throw needs_python(marked.where, fmt::format("the decorator '{}'", head.text));
    throw Error(marked.where, fmt::format("'{}' is not known{}", head.text, hint));
  }
  FunctionState state;
  state.is_graph = head.text == "R.function";
  state.first_name = names.mark();
  if (dialect == Dialect::kV26) count_assignments(definition.body, state.assignments);
  Frame frame;
  frame.first_name = state.first_name;
  frame.is_outermost = true;
  function_ = &state;
  frame_ = &frame;

  // The symbols that open the body may be used in the signature too.
  Statements statements(definition.body);
  for (; !statements.empty() && declares_symbol(*statements[0]);
       statements = statements.subspan(1)) {
    run(statements.first(1));
  }
  frame_ = nullptr;
  for (const Stmt* parameter : definition.otherwise) read_parameter(*parameter);
  frame_ = &frame;
  run(statements);
  frame_ = nullptr;

  Draft function(state.is_graph ? Graph::kKind : Func::kKind);
  function.text = name_in_ir(definition);
  function.operands = {parameters(definition), finished(frame)};
  if (definition.annotation != nullptr) {
    if (const Value type = evaluate(*definition.annotation)) function.type = as_type(type);
  } else if (state.is_graph && !frame.statements.empty()) {
    function.type = Return(frame.statements.back()).value().type();
  }
  Arguments arguments = decorator(marked);
  const Value is_private = arguments.keyword("private");
  function.attrs = attributes(function.kind, arguments);
  payload(function, arguments);
  // Empty nodes that lend their attributes to the list of parameters and to the body.
  for (const size_t slot : {Func::Slot::params, Func::Slot::body}) {
    const Node lender = as_node(arguments.keyword(slot == Func::Slot::body ? "_body" : "_params"));
    if (lender.is<List, Seq>())
      function.operands[slot] = lender.with_operands(function.operands[slot].operands());
  }
  arguments.finish();
  if (is_private) function.attrs.emplace_back("hidden", boolean(as_constant(is_private) != 0));
  if (state.attrs) function.attrs.emplace_back("attrs", map(*state.attrs));
  names.leave_to(state.first_name);
  function_ = nullptr;
  return function.make();
}

// A parameter without an annotation is whatever the body declares under its name.
Node Reader::parameters(const Stmt& definition) {
  Nodes params = function().params;
  for (size_t index = 0; index < params.size(); ++index) {
    if (params[index]) continue;
    const Expr& name = *definition.otherwise[index]->target;
    const Names::Binding* declared = names.find(name.text);
    if (declared == nullptr || !declared->value.node.is<Var, Buffer>()) {
      throw Error(name.where, fmt::format("the parameter '{}' needs a type", name.text));
    }
    params[index] = declared->value.node;
  }
  return list(std::move(params));
}

}  // namespace tenon::script
