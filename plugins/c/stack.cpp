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
      if (node.is<Allocate>() && !analysis::scope_of(node[0]).starts_with("global"))
        allocations.push_back(node);
      return !node.is<Buffer>();
    });
    for (const Node allocation : allocations) {
      const int64_t bytes = analysis::constant_bytes(allocation).value_or(kLargestStack);
      if (bytes > kAlwaysOnStack && bytes > std::min(kLargestArray, kLargestStack - used)) continue;
      chosen.insert(allocation);
      if (bytes > kAlwaysOnStack) used += bytes;
    }
    return bytes_[function] = used;
  }

  std::unordered_set<Node> chosen;

 private:
  std::unordered_map<std::string_view, Node> functions_;
  std::unordered_map<Node, int64_t> bytes_;
};

}  // namespace

std::unordered_set<Node> allocations_on_stack(Node module) {
  StackBudget budget(module);
  budget.bytes_of(entry_of(module));
  return std::move(budget.chosen);
}

}  // namespace tenon::c
