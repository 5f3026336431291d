// Makes every load, store and address go through a one-dimensional view with no strides or offset.
// Parameters keep their shapes, and so does a buffer that is handed on whole.
#include <fmt/core.h>

#include <tenon/analysis/layout.hpp>
#include <unordered_set>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

// The entry's tensors are compact. That gives the symbols in its strides and offsets their values,
// and what else those state is checked.
Func with_compact_params(Func entry) {
  Nodes known = symbols_of(entry.params().operands());
  known.insert(known.end(), entry.params().begin(), entry.params().end());
  Substitution values;
  Nodes checks;
  for (const Node each : entry.params()) {
    const Buffer param(each);
    if (!param.strides() && !param.elem_offset()) continue;
    const Buffer compact(param.with_operands({param.data(), param.shape(), {}, {}}));
    values[param] = compact;
    Nodes unknowns = analysis::layout_symbols(param);
    std::erase_if(unknowns,
                  [&](Node symbol) { return std::count(known.begin(), known.end(), symbol); });
    const analysis::Equations all = analysis::match_layout(param, analysis::layout_of(compact));
    analysis::Equations open = all;
    analysis::solve(open, unknowns, values);
    const size_t rank = param.shape().size();
    for (size_t at = rank; at < all.size(); ++at) {
      const bool is_stride = at - rank < param.strides().size();
      const At where(param.location());
      const Node check = analysis::check_equal(
          substitute(all[at].first, values), all[at].second,
          fmt::format("'{}' states a stride or an offset that its tensor, which is compact, does "
                      "not have",
                      param.text()),
          is_stride ? binary<Le>(param.shape()[at - rank], 1) : Node());
      if (check) checks.push_back(check);
    }
  }
  if (values.empty()) return entry;
  const Func result(substitute(entry, values));
  return Func(result.with_operand(Func::Slot::body, seq({seq(checks), result.body()})));
}

class Flattener {
 public:
  Node flatten(Func function) {
    survey(function.body());
    if (accessed_.empty()) return function;
    Nodes statements;
    for (const Node param : function.params()) declare_twin(Buffer(param), statements);
    statements.push_back((*this)(function.body()));
    return function.with_operand(Func::Slot::body, seq(statements));
  }

  Node operator()(Node node) {
    if (node.is<Buffer>() || node.size() == 0) return node;
    if (node.is<DeclBuffer>()) {
      const Buffer view(node[0]);
      Nodes statements;
      if (!accessed_.contains(view) || handed_on_.contains(view)) statements.push_back(node);
      declare_twin(view, statements);
      return statements.size() == 1 ? statements[0] : seq(statements);
    }
    node = map_operands(node, *this);
    const auto twin = node.is<Load, Store, AddressOf>() ? twins_.find(node[0]) : twins_.end();
    if (twin == twins_.end()) return node;
    const At at(node.location());
    const size_t first =
        node.is<Store>() ? size_t{Store::Slot::indices} : size_t{Load::Slot::indices};
    const Node index = analysis::flat_index(twin->second.layout, node.operands(first));
    return node.is<Store>() ? node.with_operands({twin->second.flat, node[1], index})
                            : node.with_operands({twin->second.flat, index});
  }

 private:
  struct Twin {
    Buffer layout;
    Buffer flat;
  };

  void survey(Node node) {
    if (node.is<Buffer>()) {
      handed_on_.insert(node);
      return;
    }
    const bool is_access = node.is<Load, Store, AddressOf>();
    if (is_access && !analysis::is_flat(Buffer(node[0]))) accessed_.insert(node[0]);
    if (node.is<DeclBuffer, MatchBuffer>()) {
      // A layout that loads keeps its own way of doing so.
      for (const Node part : node[0]) {
        visit(part, [&](Node each) {
          if (each.is<Buffer>()) handed_on_.insert(each);
        });
      }
    }
    for (size_t index = is_access || node.is<DeclBuffer>() ? 1 : 0; index < node.size(); ++index) {
      survey(node[index]);
    }
  }

  // A layout is fixed when it is declared, even if the memory that it was read from changes.
  Node settle(Node part, Nodes& statements) {
    if (part.is<List>()) {
      return map_operands(part, [&](Node item) { return settle(item, statements); });
    }
    if (bounds_.purity(part) == analysis::Purity::kPure) return part;
    statements.push_back(let(var("extent", part.dtype()), (*this)(part)));
    return statements.back()[0];
  }

  void declare_twin(Buffer view, Nodes& statements) {
    if (!accessed_.contains(view)) return;
    const At at(view.location());
    const Buffer layout(map_operands(view, [&](Node part) { return settle(part, statements); }));
    const Buffer flat =
        buffer_over(view.data(), view.text(), list({analysis::span_of(layout)}), view.dtype());
    twins_[view] = {layout, flat};
    statements.push_back(decl_buffer(flat));
  }

  analysis::Bounds bounds_;
  std::unordered_set<Node> accessed_;  // and not flat
  std::unordered_set<Node> handed_on_;
  std::unordered_map<Node, Twin> twins_;
};

}  // namespace

Node flatten(Node module) {
  std::unordered_map<std::string_view, Node> funcs;
  for (const Node function : module) funcs[function.text()] = function;
  return map_funcs(module, [&](Func function) {
    if (function.entry().integer() != 0) function = with_compact_params(function);
    return Flattener().flatten(Func(with_calls_checked(function, funcs)));
  });
}

}  // namespace tenon::loops
