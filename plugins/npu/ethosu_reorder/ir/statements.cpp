#include "ethosu_reorder/ir/statements.hpp"

#include <tenon/analysis/layout.hpp>
#include <unordered_set>

namespace tenon::ethosu_reorder {
namespace {

bool is_hint(Node node) { return node.is<Attr>() && Attr(node).key().text() == kCyclesHint; }

class Hoister {
 public:
  FlatBody body;

  void add(Node statement) {
    if (statement.is<Seq>()) {
      for (const Node part : statement) add(part);
    } else if (is_hint(statement)) {
      add_hinted(Attr(statement));
    } else if (statement.is<Allocate, AllocateConst, DeclBuffer>() && !is_tied(statement)) {
      body.declarations.push_back(statement);
    } else {
      if (statement.is<Let, Allocate, DeclBuffer>()) bound_late_.insert(statement[0]);
      if (statement.is<MatchBuffer>()) {
        visit(statement[0], [&](Node part) {
          if (part.is<Var, Buffer>()) bound_late_.insert(part);
        });
      }
      body.statements.push_back(statement);
    }
  }

 private:
  // Without `with`, a hint encloses the rest of the function, but speaks of the first statement.
  void add_hinted(Attr hint) {
    const size_t first = body.statements.size();
    add(hint.body());
    if (first == body.statements.size()) return;
    Node& hinted = body.statements[first];
    if (hinted.is<Let, Allocate, DeclBuffer, MatchBuffer>() || is_hint(hinted)) return;
    hinted = hint.with_operand(Attr::Slot::body, seq({hinted}));
  }

  [[nodiscard]] bool is_tied(Node declaration) const {
    bool found = false;
    visit(declaration,
          [&](Node part) { found = found || bound_late_.contains(part) || part.is<Load, Call>(); });
    return found;
  }

  std::unordered_set<Node> bound_late_;
};

}  // namespace

bool has_npu_commands(Node code) {
  bool found = false;
  visit(code, [&](Node node) {
    found = found || is_npu_command(node);
    return !found && node.category() != "expr";
  });
  return found;
}

Node command_in(Node statement) {
  return is_hint(statement) ? Attr(statement).body()[0] : statement;
}

int64_t hinted_cycles(Node statement) {
  constexpr int64_t kLongest = int64_t{1} << 36;
  const Node hint = is_hint(statement) ? Attr(statement).value() : statement.attr("cycles");
  if (!hint) return 0;
  if (!hint.is<Int>() || hint.integer() < 0 || hint.integer() > kLongest)
    throw Error(statement.location(), "a cycle hint must be an integer from 0 to 2^36");
  return hint.integer();
}

FlatBody hoist(Func function) {
  Hoister hoister;
  hoister.add(function.body());
  return hoister.body;
}

Node with_body(Func function, const FlatBody& body) {
  return function.with_operand(Func::Slot::body,
                               seq({seq(body.declarations), seq(body.statements)}));
}

Address address_in(Node pointer) {
  if (pointer.is<Var>()) return {pointer, 0};
  if (!pointer.is<AddressOf, Load>()) return {};
  const Buffer view(pointer[0]);
  const Node index = analysis::flat_index(view, pointer.operands(1));
  if (!index.is<Int>()) return {};
  return {view.data(), index.integer() * view.dtype().bytes()};
}

}  // namespace tenon::ethosu_reorder
