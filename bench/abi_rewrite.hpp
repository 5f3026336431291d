// One rewrite, for both sides of the ABI: every addition becomes a subtraction.
#pragma once

#include <tenon/ir.h>

#include <vector>

namespace bench {

// `Ir` has `view(node)` and `make(view)`.
template <typename Ir>
TenonNode negate_sums(const Ir& ir, TenonNode node, std::vector<TenonNode>& stack) {
  TenonView view = ir.view(node);
  const size_t first = stack.size();
  bool changed = view.kind == TENON_KIND_Add;
  if (changed) view.kind = TENON_KIND_Sub;
  for (uint32_t index = 0; index < view.operand_count; ++index) {
    const TenonNode operand = negate_sums(ir, view.operands[index], stack);
    changed = changed || operand != view.operands[index];
    stack.push_back(operand);
  }
  view.operands = stack.data() + first;
  if (changed) node = ir.make(view);
  stack.resize(first);
  return node;
}

}  // namespace bench
