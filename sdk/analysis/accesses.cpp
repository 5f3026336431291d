#include <algorithm>

#include <tenon/analysis/accesses.hpp>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <unordered_set>

namespace tenon::analysis {
namespace {

class AccessWalker {
 public:
  AccessWalker(Bounds& bounds, Effects& effects,
               const std::function<void(const MemoryAccess&)>& each)
      : bounds_(bounds), effects_(effects), each_(each) {}

  void walk(Node node) {
    if (node.is<Buffer>() || node.size() == 0) return;
    if (node.is<If, IfThenElse>()) {
      walk(node[0]);
      for (const bool holds : {true, false}) {
        const Bounds::Scope scope(bounds_);
        bounds_.assume(node[0], holds);
        walk(node[holds ? 1 : 2]);
      }
      return;
    }
    for (const Node part : node) {
      if (!part.is<Seq>()) {
        walk(part);
        continue;
      }
      const Bounds::Scope scope(bounds_);
      bounds_.enter(node);
      walk(part);
    }
    if (node.is<Let, Axis>()) bounds_.enter(node);
    if (node.is<Let>()) derive(node[0], node[1]);
    if (node.is<Load, Store>()) return each_(element(node, node.is<Load>() ? 1 : 2));
    if (node.is<Call, CallExtern, StorageSync, Return>()) return each_({node, {}, true, {}, {}});
    if (node.kind() >= TENON_CORE_KIND_COUNT) handed_storage(node);
  }

 private:
  void derive(Node variable, Node pointer) {
    if (!variable.dtype().is_handle()) return;
    while (pointer.is<Cast, Reinterpret>() && pointer[0].dtype().is_handle()) pointer = pointer[0];
    if (pointer.is<AddressOf>()) derived_[variable] = element(pointer, 1);
    if (!pointer.is<Var>()) return;
    const auto known = derived_.find(pointer);
    derived_[variable] = known != derived_.end()
                             ? MemoryAccess(known->second)
                             : MemoryAccess{pointer, pointer, false, Affine(), {}};
  }

  void handed_storage(Node node) {
    effects_.direct(node, [&](Node owner, Access access) {
      each_({node, owner, (access & kWrite) != 0, {}, {}});
    });
    for (const Node part : node) {
      const bool is_storage = part.is<Buffer>() || part.dtype().is_handle();
      if (is_storage && effects_.owners(part).empty()) each_({node, {}, true, {}, {}});
    }
  }

  MemoryAccess element(Node node, size_t first_index) {
    const Buffer buffer(node[0]);
    const Wide size = buffer.dtype().bytes();
    MemoryAccess access{node, buffer.data(), node.is<Store>(), {}, {0, size - 1}};
    Node index = flat_index(buffer, node.operands(first_index));
    if (const Ramp steps{index}) {
      const Interval lanes{0, steps.dtype().lanes - 1};
      access.reach = access.reach + bounds_.range(steps.stride()) * lanes * Interval{size, size};
      index = steps.base();
    }
    if (index.dtype().lanes == 1) {
      const Affine form = bounds_.affine(index);
      if (!bounds_.range(form).fits(index.dtype())) access.period = index.dtype().bits;
      access.offset = Affine().plus(bounds_.through_lets(form), size);
    }
    const auto parent = derived_.find(access.base);
    if (parent == derived_.end()) return access;
    access.base = parent->second.base;
    if (access.offset && parent->second.offset && parent->second.period == 0) {
      access.offset->add(*parent->second.offset);
    } else {
      access.offset.reset();
    }
    return access;
  }

  Bounds& bounds_;
  Effects& effects_;
  const std::function<void(const MemoryAccess&)>& each_;
  std::unordered_map<Node, MemoryAccess> derived_;
};

// An access as one loop sees it: fixed + stride * counter + wide * (some integer) + narrow.
struct Footprint {
  MemoryAccess access;
  bool is_known = false;
  Affine fixed;  // the same in all iterations
  Wide stride = 0;
  Wide wide = 0;
  Interval narrow;
  Interval inner;  // all that varies within one iteration
  Interval whole;  // all but the fixed part
  Term row;        // counter * length, if the access stays within that row of symbolic length
};

Wide gcd(Wide a, Wide b) { return b == 0 ? magnitude(a) : gcd(b, a % b); }

class LoopView {
 public:
  LoopView(For loop, Bounds& bounds)
      : counter_(loop.var()), bounds_(bounds), counts_(bounds.range(loop.var())) {
    visit(loop, [&](Node node) {
      if (node.is<Allocate>() && !node.attr("offset")) private_.insert(node[0]);
      if (node.is<MatchBuffer>()) visit(node[0], [&](Node part) { inside_.insert(part); });
      if (node.is<For, Let, Axis, LaunchThread, Allocate>() ||
          node.kind() >= TENON_CORE_KIND_COUNT) {
        for (size_t index = 0; index < node.size(); ++index) {
          const TenonField* field = field_of_operand(node.info(), index);
          if (field != nullptr && (field->flags & TENON_FIELD_DEF) != 0)
            inside_.insert(node[index]);
        }
      }
      return !node.is<Store, Buffer>();
    });
  }

  [[nodiscard]] bool is_private(Node pointer) const { return private_.contains(pointer); }

  Footprint footprint(const MemoryAccess& access) {
    Footprint print;
    print.access = access;
    if (!access.offset || inside_.contains(access.base)) return print;
    Affine inner{{}, access.offset->constant};
    for (const Term& term : access.offset->terms) {
      if (term.atom == counter_) {
        print.stride = term.factor;
      } else if (is_invariant(term.atom)) {
        print.fixed.terms.push_back(term);
      } else if (!print.row.atom && row_length(term.atom)) {
        print.row = term;
      } else {
        inner.terms.push_back(term);
      }
    }
    print.inner = bounds_.range(inner) + access.reach;
    if (print.row.atom) {
      const Affine length = bounds_.through_lets(bounds_.exact(row_length(print.row.atom)));
      const Affine room = Affine().plus(length, print.row.factor).plus(inner, -1);
      const Interval product = bounds_.range(print.row.atom[0]) * bounds_.range(print.row.atom[1]);
      // No row that is really accessed lies as far as 2^63 away.
      const bool is_exact = print.row.atom.dtype().bits == 64 ||
                            (access.period == 0 && product.fits(print.row.atom.dtype()));
      print.is_known = is_exact && print.stride == 0 && print.inner.lo >= 0 &&
                       bounds_.range(room).lo > access.reach.hi;
      return print;
    }
    print.whole = print.inner + counts_ * Interval{print.stride, print.stride};
    Affine narrow{{}, inner.constant};
    for (const Term& term : inner.terms) {
      if (magnitude(term.factor) > magnitude(print.stride)) {
        print.wide = gcd(print.wide, term.factor);
      } else {
        narrow.terms.push_back(term);
      }
    }
    print.narrow = bounds_.range(narrow) + access.reach;
    print.is_known = true;
    return print;
  }

  // Whether the two, on one pointer, never touch the same byte in different iterations.
  [[nodiscard]] bool are_apart(const Footprint& a, const Footprint& b) const {
    if (!a.is_known || !b.is_known || !a.fixed.plus(b.fixed, -1).is_zero()) return false;
    if (a.row.atom || b.row.atom) {
      return a.row.atom && b.row.atom && a.row.rank == b.row.rank && a.row.factor == b.row.factor;
    }
    // Offsets that may wrap differ as their forms do, as long as those are within one period.
    for (const Footprint* each : {&a, &b}) {
      const int64_t period = each->access.period;
      const Wide size = each->access.site[0].dtype().bytes();
      if (period != 0 && width(a.whole, b.whole) > size << period) return false;
    }
    if (a.whole.hi < b.whole.lo || b.whole.hi < a.whole.lo) return true;
    if (a.stride != b.stride) return false;
    const Wide step = magnitude(a.stride);
    if (width(a.inner, b.inner) <= step) return true;
    // Columns: the counter moves within a row, and all else by whole rows.
    const Interval moved = (counts_ - counts_) * Interval{step, step};
    const Wide narrow = width(a.narrow, b.narrow);
    return narrow <= step && moved.hi + narrow <= gcd(a.wide, b.wide);
  }

  // The same for each pair with a write. Gives up, with false, when `comparisons` run out.
  bool are_all_apart(std::vector<const Footprint*> prints, int64_t& comparisons) const {
    // Plain ranges from one origin meet only their neighbours in order.
    const bool is_ordered = std::all_of(prints.begin(), prints.end(), [&](const Footprint* each) {
      return each->is_known && !each->row.atom && each->access.period == 0 &&
             each->fixed.plus(prints[0]->fixed, -1).is_zero();
    });
    std::sort(prints.begin(), prints.end(),
              [](auto* a, auto* b) { return a->whole.lo < b->whole.lo; });
    for (size_t first = 0; first < prints.size(); ++first) {
      const Footprint& a = *prints[first];
      for (const Footprint* b : std::span(prints).subspan(first)) {
        if (is_ordered && b->whole.lo > a.whole.hi) break;
        if (--comparisons < 0 || ((a.access.writes || b->access.writes) && !are_apart(a, *b)))
          return false;
      }
    }
    return true;
  }

 private:
  static Wide width(Interval a, Interval b) {
    return std::max(a.hi, b.hi) - std::min(a.lo, b.lo) + 1;
  }

  bool is_invariant(Node expression) {
    bool varies = bounds_.purity(expression) != Purity::kPure;
    visit(expression, [&](Node node) { varies = varies || inside_.contains(node); });
    return !varies;
  }

  // The n of `counter * n`.
  Node row_length(Node atom) {
    if (!atom.is<Mul>()) return {};
    for (const size_t side : {0, 1}) {
      const Affine form = bounds_.through_lets(bounds_.exact(atom[side]));
      const bool is_counter = form.constant == 0 && form.terms.size() == 1 &&
                              form.terms[0].atom == counter_ && form.terms[0].factor == 1;
      if (is_counter && is_invariant(atom[1 - side])) return atom[1 - side];
    }
    return {};
  }

  Node counter_;
  Bounds& bounds_;
  Interval counts_;
  std::unordered_set<Node> inside_;
  std::unordered_set<Node> private_;
};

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

void for_each_access(Node code, Bounds& bounds, Effects& effects,
                     const std::function<void(const MemoryAccess&)>& each) {
  const Bounds::Scope scope(bounds);
  AccessWalker(bounds, effects, each).walk(code);
}

Effects& Dependences::effects() {
  if (effects_) return *effects_;
  for (const Node function : module_) {
    visit(function, [&](Node node) {
      if (const Call call{node}) calls_[call.callee().text()].emplace_back(Func(function), call);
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
  for (const std::string_view key : {"tir.noalias", "tirx.noalias"}) {
    if (function.attr("attrs").attr(key).integer() != 0) return false;
  }
  if (calls == calls_.end()) return function.entry().integer() == 0;
  // A recursive call finds the worst case.
  const auto [known, is_new] =
      overlaps_.try_emplace({function.handle(), owner.handle(), other.handle()}, true);
  if (is_new) {
    known->second = std::any_of(calls->second.begin(), calls->second.end(), [&](const auto& site) {
      return may_overlap(site.first, site.second[first + 1], site.second[second + 1]);
    });
  }
  return known->second;
}

std::optional<std::string> Dependences::between_iterations(Func function, For loop,
                                                           Bounds& bounds) {
  LoopView view(loop, bounds);
  std::vector<Footprint> prints;
  Node opaque;
  for_each_access(loop.body(), bounds, effects(), [&](const MemoryAccess& access) {
    if (!access.base) {
      opaque = access.site;
    } else if (!view.is_private(access.base)) {
      prints.push_back(view.footprint(access));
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
    if (!view.are_all_apart(group, comparisons) && comparisons >= 0) {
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
