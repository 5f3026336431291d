#include "c/stack.hpp"

#include <algorithm>
#include <tenon/analysis/pools.hpp>

namespace tenon::c {
namespace {

constexpr int64_t kLargestArray = int64_t{64} << 10;
constexpr int64_t kLargestStack = int64_t{256} << 10;  // along any chain of calls

// Arrays this small are sums and tiles that belong in registers.
constexpr int64_t kAlwaysOnStack = 1 << 10;

class StackBudget {
 public:
  explicit StackBudget(Node module) {
    for (const Node function : module) functions_[function.text()] = function;
  }

  // Of the function's arrays and its callees', which come first.
  int64_t bytes_of(Node function) {
    // A recursive function finds the budget spent.
    const auto [known, is_new] = bytes_.try_emplace(function, kLargestStack);
    if (!is_new) return known->second;
    int64_t used = 0;
    Nodes allocations;
    visit(function, [&](Node node) {
      if (node.is<Global>()) used = std::max(used, bytes_of(functions_.at(node.text())));
      if (suits_stack(Allocate(node))) allocations.push_back(node);
      return !node.is<Buffer>();
    });
    for (const Node allocation : allocations) {
      const int64_t bytes = *analysis::constant_bytes(allocation);
      if (bytes <= kAlwaysOnStack) continue;
      if (used + bytes > kLargestStack) {
        excess.insert(allocation);
      } else {
        used += bytes;
      }
    }
    return bytes_[function] = used;
  }

  std::unordered_set<Node> excess;

 private:
  std::unordered_map<std::string_view, Node> functions_;
  std::unordered_map<Node, int64_t> bytes_;
};

}  // namespace

bool suits_stack(Allocate node) {
  return node && !analysis::scope_of(node.data()).starts_with("global") &&
         analysis::constant_bytes(node).value_or(INT64_MAX) <= kLargestArray;
}

std::unordered_set<Node> arrays_beyond_stack(Node module) {
  StackBudget budget(module);
  budget.bytes_of(entry_of(module));
  return std::move(budget.excess);
}

}  // namespace tenon::c
