#include "ir/verifier.hpp"

#include <fmt/core.h>

#include <array>
#include <tenon/module.hpp>
#include <unordered_set>

namespace tenon::kernel {
namespace {

constexpr uint32_t kBinds = TENON_FIELD_DEF | TENON_FIELD_MATCH;

std::string expectation(const Field& field, Node previous) {
  constexpr std::array kWords{"present",
                              "an expression",
                              "a number",
                              "an integer",
                              "a float",
                              "a boolean",
                              "an integer or a boolean",
                              "a scalar integer",
                              "a scalar boolean",
                              "a pointer",
                              "",
                              "a tensor or a tuple",
                              "statements",
                              "True or False",
                              "a number of bytes",
                              "the citation of a global info that exists, such as \"mesh[0]\""};
  if (field.of == Class::kSame) return describe(previous) + " like the operand before it";
  if (field.of == Class::kNamed) return fmt::format("a '{}'", field.accepts);
  return kWords[static_cast<size_t>(field.of)];
}

class Verifier {
 public:
  Verifier(const Kinds& kinds, Node module) : kinds_(kinds), module_(module) {
    for (const Node function : module) {
      if (!functions_.emplace(function.text(), function).second) {
        throw Error(function.location(),
                    fmt::format("there are two functions named '{}'", function.text()));
      }
    }
  }

  void take_as_given(Node node) {
    if (!node || !given_.insert(node).second) return;
    if (node.is<Var, Buffer>()) in_scope_[node] = true;
    take_as_given(node.type());
    for (const Node operand : node) take_as_given(operand);
    for (const auto& [key, value] : node.attrs()) take_as_given(value);
  }

  void check(Node node) {
    if (!module_ && given_.contains(node)) return;
    if (node.is<Var, Buffer>()) return check_use(node);
    if (node.is<Func, Graph>()) in_scope_.clear();
    if (node) check_parts(node);
  }

 private:
  void check_use(Node entity) {
    const auto found = in_scope_.find(entity);
    if (found != in_scope_.end() && found->second) return;
    throw Error(fmt::format("'{}' is used {}", entity.text(),
                            found == in_scope_.end() ? "but not bound" : "outside its scope"));
  }

  void check_parts(Node node) {
    const At at(node.location());
    const Kind& kind = kinds_[node.kind()];
    const size_t outer = scope_.size();
    // Names are bound at the first body or, if there is none, after the last operand.
    size_t bound_up_to = 0;
    const auto bind_up_to = [&](size_t end) {
      for (; bound_up_to < end; ++bound_up_to) {
        const Field& field = *kind.operand(bound_up_to);
        if (field.has(kBinds)) bind(node[bound_up_to], field.has(TENON_FIELD_MATCH));
      }
    };
    for (size_t index = 0; index < node.size(); ++index) {
      const Field* field = kind.operand(index);
      if (field == nullptr) throw Error(fmt::format("'{}' has too many operands", kind.name));
      const Node operand = node[index];
      const size_t before = scope_.size();
      if (field->of == Class::kBody) bind_up_to(index);
      const size_t inner = field->of == Class::kBody ? scope_.size() : before;
      if (!field->has(kBinds)) check(operand);
      if (field->of == Class::kBody) leave_to(inner);
      check_field(kind, *field, operand, field->of == Class::kSame ? node[index - 1] : Node());
    }
    bind_up_to(node.size());
    for (const Field& field : kind.attrs) check_field(kind, field, node.attr(field.name), {});
    for (const TenonAttr& attr : std::span(node.view().attrs, node.view().attr_count)) {
      check(Node(attr.value));
    }
    check_type(kind, node);
    if (module_ || !node.is<Global, Call, CallTir>()) check_core_rules(node, functions_);
    if (kind.has_body) leave_to(outer);
  }

  void check_type(const Kind& kind, Node node) {
    const Node type = node.type();
    if (!type && (kind.type_rule.empty() || kind.type_rule == "optional")) return;
    if (kinds_[type.kind()].category != "type") {
      throw Error(fmt::format("this '{}' has no valid type", kind.name));
    }
    check(type);
  }

  void bind(Node node, bool matching) {
    if (node.is<List>()) {
      for (const Node item : node) bind(item, matching);
      return;
    }
    if (!node.is<Var, Buffer>()) return;
    if (matching) {
      const auto bind_free = [&](Node part) {
        if (part.is<Var>() && !in_scope_.contains(part)) bind(part, false);
      };
      for (const Node part : node) visit(part, bind_free);
      visit(node.type(), bind_free);
      // A scalar parameter may already have appeared in an earlier one's shape.
      if (node.is<Var>() && in_scope_.contains(node)) return check_use(node);
    }
    check_parts(node);
    if (!in_scope_.insert_or_assign(node, true).second && module_) {
      throw Error(fmt::format("'{}' is bound twice in one function", node.text()));
    }
    scope_.push_back(node);
  }

  void leave_to(size_t size) {
    for (; scope_.size() > size; scope_.pop_back()) in_scope_[scope_.back()] = false;
  }

  void check_field(const Kind& kind, const Field& field, Node value, Node previous) const {
    if (!value && field.has(TENON_FIELD_OPTIONAL)) return;
    const auto refuse = [&](std::string_view part, const std::string& expected, Node found) {
      throw Error(fmt::format("{}'{}' of '{}' must be {}, but it is {}", part, field.name,
                              kind.name, expected, describe(found)));
    };
    if (!field.has(TENON_FIELD_LIST)) {
      if (!accepts(field, value, previous)) refuse("", expectation(field, previous), value);
      return;
    }
    if (!value.is<List>()) refuse("", "a list", value);
    for (const Node item : value) {
      if (!accepts(field, item, previous))
        refuse("each item in ", expectation(field, previous), item);
    }
  }

  [[nodiscard]] bool accepts(const Field& field, Node node, Node previous) const {
    const Kind& kind = kinds_[node.kind()];
    switch (field.of) {
      case Class::kAny: return node || field.has(TENON_FIELD_REST | TENON_FIELD_LIST);
      case Class::kBody: return node.is<Seq>();
      case Class::kFlag: return node.is<Int>() && node.dtype().is_bool();
      case Class::kSize: return node.is<Int>() && node.integer() >= 0;
      case Class::kInfo: return node.is<Str>() && (!module_ || cited_info(module_, node.text()));
      case Class::kNamed: return kind.name == field.accepts || kind.category == field.accepts;
      case Class::kValue:
        return kind.category == "value" || node.is<Blob>() ||
               (node.is<Var>() && !node.type().is<DataType, PointerType>());
      default: break;
    }
    const bool is_expr = node.is<Int, Float, Var>() || kind.category == "expr";
    if (!is_expr || !node.type().is<DataType, PointerType>()) return false;
    const DType dtype = node.dtype();
    switch (field.of) {
      case Class::kNumber: return dtype.is_integer() || dtype.is_float();
      case Class::kInteger: return dtype.is_integer();
      case Class::kReal: return dtype.is_float();
      case Class::kMask: return dtype.is_bool();
      case Class::kBits: return dtype.is_integer() || dtype.is_bool();
      case Class::kIndex: return dtype.is_integer() && dtype.lanes == 1;
      case Class::kCond: return dtype == kBool;
      case Class::kPtr: return dtype.is_handle();
      case Class::kSame: return dtype == previous.dtype();
      default: return true;
    }
  }

  const Kinds& kinds_;
  Node module_;  // none for an expansion
  std::unordered_set<Node> given_;
  Functions functions_;
  std::unordered_map<Node, bool> in_scope_;  // all that this function has bound so far
  Nodes scope_;
};

}  // namespace

std::string describe(Node node) {
  if (!node) return "missing";
  if (node.is<Str>()) return fmt::format("the text \"{}\"", node.text().substr(0, 60));
  if (node.is<Buffer>()) return fmt::format("the {} buffer '{}'", node.dtype().name(), node.text());
  if (node.type().is<DataType, PointerType>()) return node.dtype().name();
  if (!node.type().is_tensor_type()) return fmt::format("a '{}'", node.kind_name());
  Names extents;
  for (const Node extent : shape_of(node)) {
    extents.push_back(extent.is<Int>() ? std::to_string(extent.integer()) : "?");
  }
  return fmt::format("a tensor {}[{}]", node.dtype().name(), joined(extents));
}

void verify_module(const Kinds& kinds, Node module) {
  if (!module.is<Module>()) throw Error("a module was expected, but it is " + describe(module));
  Verifier(kinds, module).check(module);
}

void verify_expansion(const Kinds& kinds, Node node, Node expansion) {
  const bool is_statement = node.category() == "stmt";
  if (is_statement != (expansion.category() == "stmt") ||
      (!is_statement && !may_match(node.type(), expansion.type()))) {
    throw Error(fmt::format("{} cannot stand for {}", describe(expansion), describe(node)));
  }
  Verifier verifier(kinds, {});
  verifier.take_as_given(node);
  verifier.check(expansion);
}

}  // namespace tenon::kernel
