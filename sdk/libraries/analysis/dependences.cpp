// Dependences: which pointers may overlap, and what keeps a loop's iterations in order.
#include <algorithm>
#include <tenon/analysis/accesses.hpp>

#include "loop_view.hpp"

namespace tenon::analysis {
namespace {

using detail::Footprint;
using detail::LoopView;

std::string name_in(const MemoryAccess& access) {
  const Node named = access.site.is<Load, Store>() ? access.site[0] : access.base;
  return "'" + std::string(named.text()) + "'";
}

size_t position_of(Func function, Node owner) {
  size_t position = 0;
  for (const Node param : function.params()) {
    if ((param.is<Buffer>() ? Buffer(param).data() : param) == owner) break;
    ++position;
  }
  return position;
}

}  // namespace

Effects& Dependences::effects() {
  if (effects_) return *effects_;
  for (const Node function : module_) {
    visit(function, [&](Node node) {
      if (const Call call{node}) calls_[call.callee().text()].emplace_back(Func(function), call);
      if (node.is<CallTir>()) called_by_graphs_.insert(node[0].text());
      if (node.is<Allocate, AllocateConst>()) allocations_.insert(node[0]);
      return !node.is<Buffer>();
    });
  }
  return effects_.emplace(module_);
}

bool Dependences::may_overlap(Func function, Node pointer, Node other) {
  const Nodes owners = effects().owners(pointer);
  const Nodes others = effects().owners(other);
  for (const Node owner : owners) {
    for (const Node each : others) {
      if (owners_may_overlap(function, owner, each)) return true;
    }
  }
  return owners.empty() || others.empty();
}

bool Dependences::owners_may_overlap(Func function, Node owner, Node other) {
  if (owner == other) return true;
  const size_t count = function.params().size();
  const size_t first = position_of(function, owner);
  const size_t second = position_of(function, other);
  if ((first == count && !allocations_.contains(owner)) ||
      (second == count && !allocations_.contains(other))) {
    return true;
  }
  if (first == count || second == count) return false;
  const auto calls = calls_.find(function.text());
  // A call with this attribute lets the planner lay its output over its input.
  const auto will_overlap = [](const auto& site) { return bool(site.second.attr("overlap")); };
  if (calls != calls_.end() &&
      std::any_of(calls->second.begin(), calls->second.end(), will_overlap))
    return true;
  if (calls == calls_.end()) {
    const Node attrs = function.attr("attrs");
    return function.entry().integer() == 0 && !called_by_graphs_.contains(function.text()) &&
           attrs.attr("tir.noalias").integer() == 0 && attrs.attr("tirx.noalias").integer() == 0;
  }
  // A recursive call finds the worst case.
  const auto [known, is_new] =
      overlaps_.try_emplace({function.handle(), owner.handle(), other.handle()}, true);
  if (is_new) {
    known->second = std::any_of(calls->second.begin(), calls->second.end(), [&](const auto& site) {
      return site.second.attr("noalias").integer() == 0 &&
             may_overlap(site.first, site.second[first + 1], site.second[second + 1]);
    });
  }
  return known->second;
}

std::optional<std::string> Dependences::between_iterations(Func function, For loop,
                                                           Bounds& bounds) {
  return find_dependence(function, loop, bounds, false);
}

std::optional<std::string> Dependences::against_mark(Func function, For loop, Bounds& bounds) {
  return find_dependence(function, loop, bounds, true);
}

std::optional<std::string> Dependences::find_dependence(Func function, For loop, Bounds& bounds,
                                                        bool is_marked) {
  LoopView view(loop, bounds);
  // A vector's lanes are stored in order, unless a loop within repeats the store.
  bool stores_in_order = is_marked && loop.mode().text() == "vectorized";
  visit(loop.body(), [&](Node node) {
    stores_in_order = stores_in_order && !node.is<For, While>();
    return stores_in_order;
  });
  std::vector<Footprint> prints;
  Node opaque;
  for_each_access(loop.body(), bounds, effects(), [&](const MemoryAccess& access) {
    if (is_marked && !access.site.is<Load, Store>()) return;
    if (!access.base) {
      opaque = access.site;
    } else if (!view.is_private(access.base)) {
      prints.push_back(view.footprint(access));
      prints.back().keeps_own_order = stores_in_order;
    }
  });
  if (opaque) return "its " + std::string(opaque.kind_name()) + " may have any effect";
  std::vector<std::vector<const Footprint*>> groups;  // one for each pointer
  std::unordered_map<Node, size_t> group_of;
  for (const Footprint& print : prints) {
    const size_t group = group_of.emplace(print.access.base, groups.size()).first->second;
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(&print);
  }
  // A large loop gets work in proportion to its size.
  int64_t comparisons = 100'000 + 64 * std::ssize(prints);
  const auto writes = [](const Footprint* print) { return print->access.writes; };
  for (const std::vector<const Footprint*>& group : groups) {
    const auto write = std::find_if(group.begin(), group.end(), writes);
    if (write == group.end()) continue;
    const MemoryAccess& access = (*write)->access;
    if (!LoopView::are_all_apart(group, comparisons) && comparisons >= 0) {
      return "iterations may touch the same element of " + name_in(access);
    }
    comparisons -= std::ssize(groups);
    if (comparisons < 0) return "it has too many accesses to compare";
    for (const std::vector<const Footprint*>& others : groups) {
      const MemoryAccess& other = others[0]->access;
      if (other.base == access.base || !may_overlap(function, access.base, other.base)) continue;
      return name_in(access) + " may overlap " + name_in(other);
    }
  }
  return std::nullopt;
}

}  // namespace tenon::analysis
