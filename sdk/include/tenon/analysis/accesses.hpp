// Which bytes code touches, and from that whether a loop's iterations are independent.
// tenon/effects.hpp tells which storage is touched; this adds where within it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tenon/analysis/bounds.hpp>
#include <tenon/effects.hpp>
#include <tenon/sdk.hpp>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tenon::analysis {

// The bytes [offset + reach.lo, offset + reach.hi] from `base`.
struct MemoryAccess {
  Node site;
  Node base;  // a pointer; none if the access may touch anything
  bool writes = false;
  std::optional<Affine> offset;  // nothing if it may be anywhere in that storage
  Interval reach;
  int64_t period = 0;  // if not 0, the offset is known only modulo 2 to this power
};

// Reports each access in order, while `bounds` knows the loops and conditions around it. Pointers
// that the code derives with `let` and `address_of` are traced back to one that it does not.
void for_each_access(Node code, Bounds& bounds, Effects& effects,
                     const std::function<void(const MemoryAccess&)>& each);

class Dependences {
 public:
  explicit Dependences(Node module) : module_(module) {}

  // Why iterations of the loop may not run in any order or at once; nothing if they may.
  // `bounds` has entered the loop.
  std::optional<std::string> between_iterations(Func function, For loop, Bounds& bounds);

  // The same for a loop that is marked "parallel" or "vectorized". The mark is taken at its word
  // for what calls and plugins' kinds do, and a vectorized loop may scatter.
  std::optional<std::string> against_mark(Func function, For loop, Bounds& bounds);

  // Parameters are apart where every call shows it, or has the attribute "noalias". With no call
  // they are apart in the entry, and under "tir.noalias".
  bool may_overlap(Func function, Node pointer, Node other);

 private:
  Effects& effects();  // surveys the module on first use
  bool owners_may_overlap(Func function, Node owner, Node other);
  std::optional<std::string> find_dependence(Func function, For loop, Bounds& bounds,
                                             bool is_marked);

  Node module_;
  std::optional<Effects> effects_;
  std::unordered_map<std::string_view, std::vector<std::pair<Func, Call>>> calls_;
  std::unordered_set<std::string_view> called_by_graphs_;
  std::unordered_set<Node> allocations_;
  std::map<std::tuple<TenonNode, TenonNode, TenonNode>, bool> overlaps_;
};

}  // namespace tenon::analysis
