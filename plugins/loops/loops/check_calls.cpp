// Puts the checks of each call's arguments before the statement that makes the call.
#include <tenon/analysis/layout.hpp>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

using Funcs = std::unordered_map<std::string_view, Node>;

// `is_skipped` is a condition under which the node is not evaluated, or none.
void find_calls(Node node, const Funcs& funcs, Node is_skipped, Nodes& checks) {
  if (node.is<Buffer, Seq>()) return;
  const bool is_lazy = node.is<IfThenElse, And, Or>() && node[0].dtype() == kBool;
  for (size_t index = 0; index < node.size(); ++index) {
    if (!is_lazy || index == 0) {
      find_calls(node[index], funcs, is_skipped, checks);
    } else if (contains(node[index], [](Node part) { return part.is<Call>(); }) &&
               analysis::Bounds().purity(node[0]) != analysis::Purity::kEffects) {
      const Node skips = index == 2 || node.is<Or>() ? node[0] : make(Not::kKind, {node[0]});
      find_calls(node[index], funcs, is_skipped ? binary<Or>(is_skipped, skips) : skips, checks);
    }
  }
  const Call call(node);
  if (!call) return;
  const Func callee(funcs.at(call.callee().text()));
  for (const Node check : analysis::check_arguments(call, callee, is_skipped))
    checks.push_back(check);
}

}  // namespace

Node with_calls_checked(Node statement, const Funcs& funcs) {
  if (statement.is<Seq>())
    return map_operands(statement, [&](Node each) { return with_calls_checked(each, funcs); });
  Nodes statements;
  find_calls(statement, funcs, {}, statements);
  statement = map_operands(statement, [&](Node part) {
    return part.is<Seq>() ? with_calls_checked(part, funcs) : part;
  });
  if (statements.empty()) return statement;
  statements.push_back(statement);
  return seq(statements);
}

}  // namespace tenon::loops
