// Turns blocks into plain statements: axes are replaced by their values, `where` and `init` become
// branches, and each match_buffer becomes a pointer and a view. Allocations stay as they are.
#include <fmt/core.h>

#include <tenon/analysis/layout.hpp>
#include <unordered_set>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

bool is_pure(Node expression) {
  return analysis::Bounds().purity(expression) == analysis::Purity::kPure;
}

Node both(Node a, Node b) { return a && b ? binary<And>(a, b) : a ? a : b; }

class BlockLowering {
 public:
  Node lower(Func function) {
    visit(function, [&](Node node) {
      if (node.is<Var>()) seen_.insert(node);
      if (node.is<MatchBuffer>()) plan_window(MatchBuffer(node));
    });
    return rewrite(function, [&](Node original, Node node) {
      if (const auto found = views_.find(original); found != views_.end()) return found->second;
      if (node.is<MatchBuffer>()) return windows_.at(original);
      return opened(node);
    });
  }

  static Node opened(Node node) {
    if (node.is<For>()) return peel_init(For(node));
    return node.is<Block>() ? block(Block(node)) : node;
  }

 private:
  void plan_window(MatchBuffer match) {
    const At at(match.location());
    const Buffer declared(match.buffer());
    const Region region(match.source());
    const auto replaced = views_.find(region.buffer());
    const Buffer parent(replaced != views_.end() ? replaced->second : region.buffer());
    if (declared.dtype() != parent.dtype()) {
      throw Error(fmt::format("'{}' holds {}, but is matched with {}", declared.text(),
                              declared.dtype().name(), parent.dtype().name()));
    }
    // The bounds may load from other windows.
    const auto current = [&](Node value) {
      return is_pure(value) ? value : substitute(value, views_);
    };
    const Nodes starts = current(region.starts()).operands();
    analysis::Layout window{{}, analysis::strides_of(parent), analysis::flat_index(parent, starts)};
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      const Node stop = current(region.stops()[axis]);
      const Node extent = stop - cast(stop.dtype(), starts[axis]);
      window.shape.push_back(
          analysis::to_expression(analysis::Bounds().affine(extent), stop.dtype()));
    }

    Nodes unknowns = analysis::layout_symbols(declared);
    std::erase_if(unknowns, [&](Node symbol) { return seen_.contains(symbol); });
    const analysis::Equations equations = analysis::match_layout(declared, window);
    analysis::Equations open = equations;
    Substitution values;
    analysis::solve(open, unknowns, values);

    Nodes statements;
    for (const Node symbol : unknowns) statements.push_back(let(symbol, values.at(symbol)));
    for (const auto& [stated, given] : equations) {
      if (stated == declared.elem_offset() || !is_pure(given)) continue;
      const Node wanted = substitute(stated, values);
      const std::string message =
          wanted.is<Int>() && given.is<Int>()
              ? fmt::format("'{}' has an extent or stride of {} where its window has {}",
                            declared.text(), wanted.integer(), given.integer())
              : fmt::format("'{}' has another extent or stride than its window", declared.text());
      if (const Node check = analysis::check_equal(wanted, given, message))
        statements.push_back(check);
    }
    const bool takes_offset = values.contains(declared.elem_offset());
    statements.push_back(
        let(declared.data(), takes_offset ? parent.data() : address_of(parent, starts)));
    const auto kept = static_cast<std::ptrdiff_t>(declared.shape().size());
    const Node strides = list(Nodes(window.strides.end() - kept, window.strides.end()));
    const bool is_compact =
        !declared.strides() && equal(strides, list(analysis::strides_of(declared)));
    const Node view =
        declared.with_operands({declared.data(), declared.shape(),
                                declared.strides() || is_compact ? declared.strides() : strides,
                                takes_offset ? declared.elem_offset() : Node()});
    views_[declared] = view;
    statements.push_back(decl_buffer(view));
    windows_[match] = seq(statements);
  }

  static Node block(Block node) {
    Substitution values;
    Nodes statements;
    Node is_first;
    for (const Node each : node.axes()) {
      const Axis axis(each);
      if (is_pure(axis.value())) {
        values[axis.var()] = substitute(axis.value(), values);
      } else {
        statements.push_back(let(axis.var(), axis.value()));
      }
      if (axis.role().text() == "reduce") {
        is_first = both(is_first, binary<Eq>(axis.var(), axis.start()));
      }
    }
    for (const Node declaration : node.decls()) statements.push_back(declaration);
    if (node.init()) statements.push_back(is_first ? if_then(is_first, node.init()) : node.init());
    statements.push_back(node.body());
    const Node instance = node.where() ? if_then(node.where(), seq(statements)) : seq(statements);
    return values.empty() ? instance : substitute(instance, values);
  }

  // What is left of a conjunction without the term `counter == start`, which sets `found`.
  static Node without_first_test(Node condition, For loop, bool& found) {
    if (condition.is<And>()) {
      const Node left = without_first_test(condition[0], loop, found);
      return both(left, without_first_test(condition[1], loop, found));
    }
    if (!condition.is<Eq>() || condition[0] != loop.var() || !equal(condition[1], loop.start())) {
      return condition;
    }
    found = true;
    return {};
  }

  // A body that starts with `if k == 0: init` would test in every iteration.
  static Node peel_init(For loop) {
    const If init(loop.body()[0]);
    const std::string_view mode = loop.mode().text();
    if (!init || init.otherwise() || (mode != "serial" && mode != "unroll") ||
        !is_pure(init.condition()) || !is_pure(loop.start()) || !is_pure(loop.stop())) {
      return loop;
    }
    bool found = false;
    Node condition = without_first_test(init.condition(), loop, found);
    if (!found) return loop;
    const Node runs = binary<Lt>(loop.start(), loop.stop());
    if (!analysis::Bounds().proves(runs)) condition = both(runs, condition);
    const Node first = condition ? if_then(condition, init.then()) : init.then();
    return seq({substitute(first, {{loop.var(), loop.start()}}),
                loop.with_operand(For::Slot::body, seq(loop.body().operands(1)))});
  }

  std::unordered_set<Node> seen_;  // what a match_buffer mentions first, it binds
  Substitution views_;
  Substitution windows_;
};

void remark_on_hints(Node code) {
  visit(code, [](Node node) {
    for (const auto& [key, value] : Block(node).annotations().attrs()) {
      remark(node.location(),
             fmt::format("the hint '{}' of block '{}' ends here", key, Block(node).name().text()));
    }
    return !node.is<Store, Let, List>();
  });
}

}  // namespace

Node without_blocks(Func function) {
  const bool has_blocks =
      contains_statement(function, [](Node node) { return node.is<Block, MatchBuffer>(); });
  return has_blocks ? BlockLowering().lower(function) : function;
}

Func with_blocks_opened(Func function) {
  remark_on_hints(function);
  return Func(rewrite(function, BlockLowering::opened));
}

Node lower_blocks(Node module) {
  remark_on_hints(module);
  return map_funcs(module, without_blocks);
}

}  // namespace tenon::loops
