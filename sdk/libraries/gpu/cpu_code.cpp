#include <tenon/draft/cpu_code.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/pools.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::gpu {
namespace {

// None if there is no such code.
Node first_on_cpu(Node statement) {
  if (is_on_cpu(statement)) return statement;
  for (const Node part : statement) {
    const Node found = statement.is<Seq>() || part.is<Seq>() ? first_on_cpu(part) : Node();
    if (found) return found;
  }
  return {};
}

bool works_only_on_cpu(Node statement) {
  if (is_on_cpu(statement) || statement.is<Let, AllocateConst, DeclBuffer, Assert>()) return true;
  if (statement.is<Allocate>()) return !analysis::initial_state(statement);
  if (statement.is<Seq>()) return std::ranges::all_of(statement, works_only_on_cpu);
  return statement.is<For, While, If, Attr>() && std::ranges::all_of(statement, [](Node part) {
           return !part.is<Seq>() || works_only_on_cpu(part);
         });
}

// A launch plan has loops that count and branches, both on integers that lie in no tensor.
bool host_can_steer(Node statement) {
  const auto is_beyond_plan = [](Node node) { return node.is<Load>() || node.dtype().is_float(); };
  return statement.is<For, If, Attr>() && std::ranges::none_of(statement, [&](Node part) {
           return !statement.is<Attr>() && !part.is<Seq>() && contains(part, is_beyond_plan);
         });
}

bool declares_from_memory(Node statement) {
  return statement.is<Let, Allocate, DeclBuffer>() &&
         contains(statement, [](Node node) { return node.is<Load>(); });
}

Node settled_within(Node statements) {
  bool follows_load = false;
  return map_operands(statements, [&](Node statement) {
    follows_load = follows_load || declares_from_memory(statement);
    const Node first = first_on_cpu(statement);
    if (!first) return statement;
    if (follows_load)
      return moved_to_gpu(statement, "it follows a name whose value lies in the GPU's memory");
    if (statement == first) return statement;
    if (works_only_on_cpu(statement)) {
      const At at(first.location());
      return on_cpu(statement, first.attr("name"));
    }
    if (!host_can_steer(statement)) {
      return moved_to_gpu(statement,
                          "it shares a loop or a branch with the GPU's work, and only the GPU can "
                          "tell its course");
    }
    return map_operands(statement,
                        [](Node part) { return part.is<Seq>() ? settled_within(part) : part; });
  });
}

}  // namespace

Node on_cpu(Node code, Node name) {
  const Node body = rewrite(code, [](Node node) { return is_on_cpu(node) ? node[0] : node; });
  return make(find_kind(kOnCpu), {seq({body})}, {{"name", name}});
}

Node moved_to_gpu(Node code, std::string_view reason) {
  if (!first_on_cpu(code)) return code;
  return rewrite(code, [&](Node node) {
    if (!is_on_cpu(node)) return node;
    warn(node.location(), fmt::format("'{}' has a target for the CPU, but runs on the GPU: {}",
                                      node.attr("name").text(), reason));
    return node[0];
  });
}

Node with_cpu_code_settled(Node module) {
  const Func entry(entry_of(module));
  if (!entry || !first_on_cpu(entry.body())) return module;
  const Node settled = entry.with_operand(Func::Slot::body, settled_within(entry.body()));
  return map_operands(module,
                      [&](Node function) { return function == entry ? settled : function; });
}

}  // namespace tenon::gpu
