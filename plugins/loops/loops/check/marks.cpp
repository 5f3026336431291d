// Finds the loops that are marked "parallel" or "vectorized" though their iterations may depend on
// each other. If all that they share is scratch, each gets its own; else the mark goes.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>

#include "loops/check/checks.hpp"

namespace tenon::loops {
namespace {

bool is_marked(Node node) {
  const std::string_view mode = For(node).mode().text();
  return (mode == "parallel" || mode == "vectorized") &&
         For(node).annotations().attr("independent").integer() == 0;
}

// The pointer whose storage an `allocate` or a `decl_buffer` is about.
Node declared_pointer(Node node) {
  return node.is<Allocate>() ? node[0] : Buffer(DeclBuffer(node).buffer()).data();
}

bool uses(Node code, Node pointer) {
  if (code == pointer) return true;
  return declared_pointer(code) != pointer &&
         std::any_of(code.begin(), code.end(), [&](Node part) { return uses(part, pointer); });
}

// For the analysis alone: the callee's accesses take the place of a call.
Node with_calls_opened(Node module, Node code, int depth) {
  return rewrite(code, [&](Node node) {
    const Call call(Evaluate(node).value());
    if (!call || depth == 0) return node;
    const Func callee(find_function(module, call.callee().text()));
    Substitution views;
    Nodes statements;
    for (size_t index = 0; index < callee.params().size(); ++index) {
      const Node param = callee.params()[index];
      const Node argument = call[index + 1];
      if (!param.is<Buffer>()) {
        if (argument.type() != param.type() || argument.is<Buffer>()) return node;
        statements.push_back(let(param, argument));
      } else if (!argument.is<Buffer>()) {
        statements.push_back(let(Buffer(param).data(), argument));
      } else if (shape_of(param).size() == shape_of(argument).size() &&
                 param.dtype() == argument.dtype()) {
        views[param] = argument;
      } else {
        return node;
      }
    }
    statements.push_back(substitute(callee.body(), views));
    return with_calls_opened(module, clone(seq(statements)), depth - 1);
  });
}

class MarkChecker {
 public:
  MarkChecker(Node module, Func function, analysis::Dependences& dependences)
      : module_(module), function_(function), dependences_(dependences), bounds_(function) {}

  void within(Node node) {
    map_statements(node, bounds_, [&](Node statement) {
      if (statement.is<Allocate>()) allocations_[statement[0]] = statement;
      if (is_marked(statement)) check(For(statement));
      within(statement);
      return statement;
    });
  }

  Mending mending;

 private:
  std::optional<std::string> obstacle(For loop, const Nodes& own) {
    constexpr int kDeepestCall = 3;
    Nodes body;
    for (const Node pointer : own) body.push_back(allocations_.at(pointer));
    body.push_back(with_calls_opened(module_, loop.body(), kDeepestCall));
    const analysis::Bounds::Scope scope(bounds_);
    bounds_.enter(loop);
    return dependences_.against_mark(function_, For(loop.with_operand(For::Slot::body, seq(body))),
                                     bounds_);
  }

  void check(For loop) {
    const std::optional<std::string> reason = obstacle(loop, {});
    if (!reason) return;
    const Nodes scratch = loop.mode().text() == "parallel" ? scratch_of(loop) : Nodes();
    if (scratch.empty() || obstacle(loop, scratch)) {
      warn(loop.location(), fmt::format("the loop over '{}' is marked {}, but stays serial: {}",
                                        loop.var().text(), loop.mode().text(), *reason));
      mending.serial.insert(loop.var());
      return;
    }
    for (const Node pointer : scratch) {
      remark(loop.location(), fmt::format("each iteration gets its own '{}'", pointer.text()));
      mending.homes[pointer] = loop.var();
    }
  }

  // Storage that is used only in the loop, and carries nothing from one iteration to the next.
  Nodes scratch_of(For loop) {
    Nodes found;
    const Node rest = substitute(function_.body(), {{loop, seq()}});
    visit(loop.body(), [&](Node node) {
      const auto allocation = allocations_.find(node);
      if (allocation == allocations_.end() || std::count(found.begin(), found.end(), node) != 0)
        return;
      const std::optional<int64_t> bytes = analysis::constant_bytes(allocation->second);
      const std::string_view scope = analysis::scope_of(node);
      if (bytes && (scope == "global" || scope == "local") && !uses(rest, node) &&
          is_written_first(loop.body(), node, *bytes)) {
        found.push_back(node);
      }
    });
    return found;
  }

  bool is_written_first(Node body, Node pointer, int64_t bytes) {
    Nodes users = body.operands();
    std::erase_if(users, [&](Node statement) { return !uses(statement, pointer); });
    const For only(users.size() == 1 ? users[0] : Node());
    if (only && !uses(list({only.start(), only.stop()}), pointer))
      return is_written_first(only.body(), pointer, bytes);
    const Nodes statements = body.operands();
    const auto reader = std::find_if(statements.begin(), statements.end(),
                                     [&](Node statement) { return may_read(statement, pointer); });
    return writes_whole(module_, seq(Nodes(statements.begin(), reader)), pointer, bytes);
  }

  // Anything but being stored to counts.
  static bool may_read(Node code, Node pointer) {
    if (code == pointer) return true;
    if (declared_pointer(code) == pointer) return false;
    const Nodes parts = code.operands(code.is<Store>() ? 1 : 0);
    return std::any_of(parts.begin(), parts.end(),
                       [&](Node part) { return may_read(part, pointer); });
  }

  Node module_;
  Func function_;
  analysis::Dependences& dependences_;
  analysis::Bounds bounds_;
  Substitution allocations_;  // by their pointers
};

class Mender {
 public:
  explicit Mender(const Mending& mending) : mending_(mending) {}

  Node operator()(Node node) {
    if (node.is<Buffer>() || node.category() == "expr") return node;
    if (node.is<Seq, List>()) {
      Nodes kept;
      for (const Node part : node) {
        if (!moves(part)) kept.push_back((*this)(part));
      }
      return node.with_operands(kept);
    }
    const For loop(node);
    if (!loop) return map_operands(node, *this);
    Nodes body;
    if (arrivals_.contains(loop.var())) body = arrivals_.at(loop.var());
    open_.insert(loop.var());
    body.push_back((*this)(loop.body()));
    open_.erase(loop.var());
    node = loop.with_operand(For::Slot::body, seq(body));
    return mending_.serial.contains(loop.var()) ? node.with_attr("mode", str("serial")) : node;
  }

 private:
  // Declarations wait for their loop. A block around it no longer has that storage in its regions.
  bool moves(Node part) {
    const Node pointer = part.is<Region>() ? Buffer(part[0]).data() : declared_pointer(part);
    const auto home = mending_.homes.find(pointer);
    if (home == mending_.homes.end() || open_.contains(home->second)) return false;
    if (!part.is<Region>()) arrivals_[home->second].push_back(part);
    return true;
  }

  const Mending& mending_;
  std::unordered_map<Node, Nodes> arrivals_;
  std::unordered_set<Node> open_;  // the counters of the loops around
};

}  // namespace

Mending check_marks(Node module, Func function, analysis::Dependences& dependences) {
  MarkChecker checker(module, function, dependences);
  if (contains_statement(function, is_marked)) checker.within(function);
  return checker.mending;
}

Node mended(Node function, const Mending& mending) {
  if (mending.serial.empty() && mending.homes.empty()) return function;
  return Mender(mending)(function);
}

}  // namespace tenon::loops
