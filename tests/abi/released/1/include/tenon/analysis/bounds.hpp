// What is known about the integers of one function: affine forms, and bounds.
//
// Walk the function from the top, telling the analyzer about each binding and each condition:
//
//   const Bounds::Scope scope(bounds);
//   bounds.enter(loop);
//   if (bounds.proves(binary<Lt>(index, extent))) ...
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tenon/sdk.hpp>
#include <unordered_map>
#include <vector>

namespace tenon::analysis {

// Holds any sum or difference of the IR's integers without wrapping.
__extension__ using Wide = __int128;

constexpr Wide floor_div(Wide a, Wide b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr Wide magnitude(Wide a) { return a < 0 ? -a : a; }

// The value of an integer literal, read as unsigned if its dtype is.
Wide value_of(Node literal);

// Both ends are included.
struct Interval {
  Wide lo = 0;
  Wide hi = 0;

  static Interval of(DType dtype);
  [[nodiscard]] bool is_point() const { return lo == hi; }
  [[nodiscard]] bool contains(Wide value) const { return lo <= value && value <= hi; }
  [[nodiscard]] bool within(Interval outer) const { return outer.lo <= lo && hi <= outer.hi; }
  [[nodiscard]] bool fits(DType dtype) const { return within(of(dtype)); }
};

Interval operator+(Interval a, Interval b);
Interval operator-(Interval a, Interval b);
Interval operator*(Interval a, Interval b);

// An atom is a variable, or any expression that is not a sum or a constant multiple.
struct Term {
  Node atom;
  uint32_t rank = 0;  // equal for equal atoms; outer variables come first
  Wide factor = 0;
};

// constant + sum of factor * atom, with the terms in order of rank.
struct Affine {
  std::vector<Term> terms;
  Wide constant = 0;

  void add(const Affine& other, Wide times = 1);
  [[nodiscard]] Affine plus(const Affine& other, Wide times = 1) const;
  [[nodiscard]] bool is_zero() const { return terms.empty() && constant == 0; }
};

// The dtypes whose sums are taken apart: scalar int32 and int64.
constexpr bool is_index_type(DType dtype) { return dtype == kInt32 || dtype == kInt64; }

// The expression for a form.
Node to_expression(const Affine& form, DType dtype);

enum class Purity : uint8_t {
  kPure,     // a function of its variables
  kReads,    // also depends on memory
  kEffects,  // calls something, or is of a plugin's kind: never dropped, moved or repeated
};

class Bounds {
 public:
  // Facts learnt while it lives are forgotten when it ends.
  class Scope {
   public:
    explicit Scope(Bounds& bounds)
        : bounds_(bounds), facts_(bounds.facts_.size()), cached_(bounds.cached_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Bounds& bounds_;
    size_t facts_;
    size_t cached_;
  };

  Bounds() = default;
  explicit Bounds(Func function);

  // Learns what a `for`, `launch_thread`, `axis` or `let` binds. Ignores other kinds.
  void enter(Node binder);
  void bind_counter(Node counter, Node start, Node stop);
  void assume(Node condition, bool holds = true);

  // The values that an integer or boolean can take, in any lane.
  Interval range(Node expression);
  Interval range(const Affine& form);
  bool proves(Node condition) { return range(condition).lo == 1; }

  // The range of a - b, without wrapping.
  Interval difference(Node a, Node b);

  // A form that equals a scalar integer modulo 2 to the power of its bits.
  Affine affine(Node expression);

  // A form that equals it outright.
  Affine exact(Node expression);

  // The same form with each variable that a `let` binds to an affine value replaced by that value.
  Affine through_lets(const Affine& form);

  Purity purity(Node expression);

 private:
  struct Atom {
    Node node;
    uint32_t rank = 0;
  };

  Atom intern(Node expression);
  Affine atom_form(Node expression);
  void accumulate(Node expression, Wide times, DType dtype, Affine& sum);
  void add_fact(Affine not_negative);
  Interval atom_range(Node atom);
  Interval operator_range(Node node);
  Interval comparison_range(Node node);
  Interval box(const Affine& form);

  std::unordered_map<Node, Interval> variables_;
  std::unordered_map<Node, Affine> definitions_;
  std::unordered_map<Node, Purity> purities_;
  std::unordered_map<Node, Atom> atoms_;
  std::map<std::vector<uint32_t>, Atom> atoms_by_structure_;
  uint32_t next_rank_ = 0;

  // A range may rest on the facts of its time, so it is dropped with them.
  std::vector<Affine> facts_;
  std::unordered_map<Node, Interval> ranges_;
  Nodes cached_;
};

}  // namespace tenon::analysis
