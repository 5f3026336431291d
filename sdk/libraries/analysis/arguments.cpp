// A callee addresses a buffer by the layout that it states, so the argument must have that layout.
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/layout.hpp>

namespace tenon::analysis {
namespace {

struct Claim {
  Node param;
  Node stated;
  Node actual;
  Node is_free;  // the stride of an axis with one element does not matter
  bool may_be_less = false;
};

void add_claims(Buffer param, Buffer argument, std::vector<Claim>& claims) {
  const size_t rank = param.shape().size();
  if (rank != argument.shape().size()) {
    // A func that has been flattened takes all of a compact argument as one row.
    if (rank != 1 || argument.strides() || param.dtype() != argument.dtype()) return;
    const Node count = element_count(argument.shape());
    claims.push_back({param, param.shape()[0], count, {}, true});
    return;
  }
  for (size_t axis = 0; axis < rank; ++axis)
    claims.push_back({param, param.shape()[axis], argument.shape()[axis], {}});
  if (!param.strides() && !argument.strides()) return;
  const Nodes stated = strides_of(param);
  const Nodes actual = strides_of(argument);
  for (size_t axis = 0; axis < rank; ++axis)
    claims.push_back({param, stated[axis], actual[axis], binary<Le>(argument.shape()[axis], 1)});
}

Node either(Node a, Node b) { return a && b ? binary<Or>(a, b) : a ? a : b; }

std::string complaint(Func callee, Node param, Node stated, Node actual) {
  const std::string who =
      "'" + std::string(param.text()) + "' of '" + std::string(callee.text()) + "'";
  if (!stated.is<Int>() || !actual.is<Int>())
    return who + " is handed a buffer of another shape or stride";
  return who + " has an extent or stride of " + std::to_string(stated.integer()) +
         ", but is handed " + std::to_string(actual.integer());
}

}  // namespace

Nodes check_arguments(Call call, Func callee, Node is_skipped) {
  const At at(call.location());
  Substitution values;
  std::vector<Claim> claims;
  for (size_t index = 0; index < callee.params().size(); ++index) {
    const Node param = callee.params()[index];
    const Node argument = call[index + 1];
    if (param.is<Var>()) values[param] = argument;
    if (param.is<Buffer>() && argument.is<Buffer>())
      add_claims(Buffer(param), Buffer(argument), claims);
  }
  Equations equations;
  Nodes unknowns;
  for (const Claim& claim : claims) {
    equations.emplace_back(claim.stated, claim.actual);
    visit(claim.stated, [&](Node node) {
      if (node.is<Var>() && !values.contains(node)) unknowns.push_back(node);
    });
  }
  solve(equations, unknowns, values);

  Nodes checks;
  for (const auto& [param, wanted, actual, is_free, may_be_less] : claims) {
    const Node stated = wanted.is<Int>() ? wanted : substitute(wanted, values);
    if (stated == actual || Bounds().purity(stated) == Purity::kEffects) continue;
    const Node suffices = may_be_less ? binary<Le>(cast(kInt64, stated), actual) : is_free;
    const Node check = check_equal(stated, actual, complaint(callee, param, stated, actual),
                                   either(is_skipped, suffices));
    if (check) checks.push_back(check);
  }
  return checks;
}

}  // namespace tenon::analysis
