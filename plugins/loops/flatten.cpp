// Makes every load, store and address go through a one-dimensional view with no strides or offset.
// Parameters keep their shapes, and so does a buffer that is handed on whole.
#include <tenon/analysis/layout.hpp>
#include <unordered_set>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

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
  return map_funcs(module, [](Func function) { return Flattener().flatten(function); });
}

}  // namespace tenon::loops
