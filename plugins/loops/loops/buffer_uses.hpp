// What a scope does with one buffer that it allocates: which elements it reaches, in which loops,
// and how much of the buffer's layout its code relies on. Blocks must be open, and windows not yet
// lowered.
#pragma once

#include <string_view>

#include "loops/passes.hpp"

namespace tenon::loops {

// The indices of one function, in forms that do not depend on where they stand or on the names
// that `let`s give to their parts.
class IndexForms {
 public:
  explicit IndexForms(Func function);

  analysis::Affine of(Node index);
  analysis::Interval range(const analysis::Affine& form, const Nodes& guards);
  [[nodiscard]] bool follows_thread(Node value) const { return mentions(value, by_thread_); }
  bool is_pure(Node value) { return bounds_.purity(value) == analysis::Purity::kPure; }

 private:
  void define(Let binding);
  Node opened(Node value);
  Node coarsened(Node node);

  analysis::Bounds bounds_;
  Substitution definitions_;
  NodeSet by_thread_;
};

// How the windows of one function are used.
class WindowUses {
 public:
  explicit WindowUses(Func function);

  // Whether more is done with it than to load and store its elements.
  [[nodiscard]] bool is_handed_on(Buffer window) const;

  // Whether its code reaches only the window, wherever that lies.
  [[nodiscard]] bool can_move(Buffer window) const;

  // Whether its code is right for any stride along this axis.
  [[nodiscard]] bool takes_any_stride(Buffer window, size_t axis) const;

 private:
  void note(Node node);
  [[nodiscard]] bool binds(Buffer window, Node symbol) const;

  NodeSet windows_;
  NodeSet parents_;      // of windows
  NodeSet named_;        // variables and buffers, where they are more than declared or accessed
  Substitution firsts_;  // for each variable, the window whose layout mentions it first, if any
};

// Along one axis, a use reaches from `first` to `more` elements past it, where its guards hold.
struct Reach {
  analysis::Affine first;
  analysis::Wide more = 0;
  Nodes guards;
};

struct AxisUses {
  std::vector<Reach> reaches;
  bool is_known = true;
  int64_t granule = 1;  // a window may move only by multiples of this
};

struct BufferUses {
  Buffer view;
  std::string_view obstacle;  // why its layout cannot change; the rest is then incomplete
  std::vector<AxisUses> axes;
  size_t first_fixed_stride = SIZE_MAX;  // the code relies on the strides from this axis on
  bool is_handed_on = false;
  NodeSet bound_within;
  Nodes decide_writes;  // the indices, conditions and bounds that say which elements are written
  Nodes around_all;     // what repeats all uses or splits the threads, outermost first
};

BufferUses uses_of(Allocate allocation, Node scope, IndexForms& forms, const WindowUses& windows);

inline bool is_fragment(std::string_view scope) { return scope.starts_with("wmma."); }

}  // namespace tenon::loops
