#include "loops/buffer_uses.hpp"

#include <numeric>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/divisors.hpp>

namespace tenon::loops {
namespace {

// Keeps a chain of definitions from growing without bound.
constexpr int kLargestDefinition = 64;

// The most alignment that an instruction asks of a pointer into a tile.
constexpr int64_t kWindowAlignment = 32;

class UseFinder {
 public:
  UseFinder(Allocate allocation, IndexForms& forms, const WindowUses& windows)
      : allocation_(allocation),
        scope_(analysis::scope_of(allocation.data())),
        forms_(forms),
        windows_(windows) {}

  void walk(Node node) {
    if (node == allocation_ || !uses.obstacle.empty()) return;
    if (node == allocation_.data()) uses.obstacle = "its address is taken";
    if (node.is<DeclBuffer>() && data_of(node) == allocation_.data())
      return declare(buffer_of(node));
    if (node.is<MatchBuffer>() && node[1][0] == uses.view) {
      add_window(Buffer(node[0]), Region(node[1]));
      return walk(list(node[1].operands(1)));
    }
    const bool is_access = node.is<Load, Store>() && node[0] == uses.view;
    if (is_access) add_access(node);
    if (node.is<For, Let, LaunchThread>()) uses.bound_within.insert(node[0]);
    for (size_t slot = is_access ? 1 : 0; slot < node.size(); ++slot) {
      if (node[slot].is<Seq>()) {
        walk_body(node, slot);
      } else if (node[slot]) {
        walk(node[slot]);
      }
    }
  }

  BufferUses uses;

 private:
  void declare(Buffer view) {
    if (uses.view || view.strides() || view.elem_offset() ||
        view.dtype() != allocation_.data().type()[0].dtype()) {
      uses.obstacle = "it has a layout of its own, or several";
    }
    uses.view = view;
    uses.axes.resize(view.shape().size());
  }

  bool repeats_or_splits(Node node) {
    if (node.is<If>()) return scope_.starts_with("shared") && forms_.follows_thread(node[0]);
    if (node.is<For>()) return !forms_.range(forms_.of(node[0]), {}).is_point();
    return !node.is<Attr>();
  }

  void walk_body(Node node, size_t slot) {
    const bool matters = repeats_or_splits(node);
    if (matters) around_.push_back(node);
    constructs_.push_back(node);
    if (node.is<If>())
      guards_.push_back(slot == If::Slot::then ? node[0] : make(Not::kKind, {node[0]}));
    walk(node[slot]);
    if (node.is<If>()) guards_.pop_back();
    constructs_.pop_back();
    if (matters) around_.pop_back();
  }

  void note_write(const Nodes& indices) {
    uses.decide_writes.push_back(list(indices));
    for (const Node construct : constructs_) {
      if (construct.is<For>()) uses.decide_writes.push_back(list({construct[1], construct[2]}));
      if (construct.is<If, While>()) uses.decide_writes.push_back(construct[0]);
    }
  }

  void note_place() {
    Nodes& common = uses.around_all;
    if (std::exchange(is_first_, false)) common = around_;
    common.erase(std::mismatch(common.begin(), common.end(), around_.begin(), around_.end()).first,
                 common.end());
  }

  void add_reach(AxisUses& axis, Node first, analysis::Wide more) {
    axis.is_known = axis.is_known && analysis::is_index_type(first.dtype()) && more >= 0;
    if (axis.is_known) axis.reaches.push_back({forms_.of(first), more, guards_});
  }

  void add_access(Node access) {
    note_place();
    const Nodes indices = indices_of(access);
    if (access.is<Store>()) note_write(indices);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Ramp run(indices[axis]);
      const analysis::Wide step = run ? run.stride().constant().value_or(-1) : 0;
      add_reach(uses.axes[axis], run ? run.base() : indices[axis],
                step * (indices[axis].dtype().lanes - 1));
    }
  }

  void add_window(Buffer window, Region region) {
    note_place();
    const size_t rank = uses.axes.size();
    if (!windows_.can_move(window) || window.shape().size() > rank) {
      uses.obstacle = "the code of a window relies on where that lies";
      return;
    }
    note_write(region.starts().operands());
    const bool is_handed_on = windows_.is_handed_on(window);
    uses.is_handed_on = uses.is_handed_on || is_handed_on;
    const size_t skipped = rank - window.shape().size();
    for (size_t axis = 0; axis < rank; ++axis) {
      const Node start = region.starts()[axis];
      const analysis::Interval extent =
          forms_.range(forms_.of(region.stops()[axis]).plus(forms_.of(start), -1), guards_);
      add_reach(uses.axes[axis], start, extent.hi - 1);
      if (axis < skipped) continue;
      if (axis + 1 < rank && !windows_.takes_any_stride(window, axis - skipped))
        uses.first_fixed_stride = std::min(uses.first_fixed_stride, axis);
      if (is_handed_on) keep_aligned(uses.axes[axis], extent, axis + 1 == rank);
    }
  }

  // Fragments are numbered by their places in a grid of windows. In memory, rows stay aligned.
  void keep_aligned(AxisUses& axis, analysis::Interval extent, bool is_last) const {
    if (!is_fragment(scope_) && !is_last) return;
    axis.is_known = axis.is_known && extent.is_point() && extent.within({1, UINT16_MAX});
    if (!axis.is_known) return;
    const auto length = static_cast<int64_t>(extent.lo);
    const int64_t aligned = std::max<int64_t>(kWindowAlignment / uses.view.dtype().bytes(), 1);
    axis.granule = std::lcm(axis.granule, is_fragment(scope_) ? length : std::gcd(length, aligned));
    axis.is_known = axis.granule <= UINT16_MAX;
  }

  Allocate allocation_;
  std::string_view scope_;
  IndexForms& forms_;
  const WindowUses& windows_;
  Nodes constructs_;  // around the node in hand
  Nodes around_;      // those of them that repeat or split
  Nodes guards_;
  bool is_first_ = true;
};

}  // namespace

IndexForms::IndexForms(Func function) : bounds_(function) {
  visit(function.body(), [&](Node node) {
    if (!node.is<For, LaunchThread, Let>()) return node.category() != "expr";
    const analysis::Bounds::Scope scope(bounds_);  // keeps the range, but not that a loop runs
    bounds_.enter(node);
    const bool is_thread = node.attr("thread").text().starts_with("threadIdx");
    if (is_thread ? !bounds_.range(node[0]).is_point()
                  : follows_thread(node[1]) || (node.is<For>() && follows_thread(node[2]))) {
      by_thread_.insert(node[0]);
    }
    if (node.is<Let>()) define(Let(node));
    return true;
  });
}

void IndexForms::define(Let binding) {
  if (!analysis::is_index_type(binding.var().dtype()) || !is_pure(binding.value())) return;
  const Node value = opened(binding.value());
  int size = 0;
  visit(value, [&](Node /*part*/) { return ++size <= kLargestDefinition; });
  if (size <= kLargestDefinition) definitions_[binding.var()] = value;
}

Node IndexForms::opened(Node value) {
  if (const auto found = definitions_.find(value); found != definitions_.end())
    return found->second;
  if (value.is<Buffer>() || value.size() == 0) return value;
  return coarsened(map_operands(value, [&](Node part) { return opened(part); }));
}

// A schedule writes `(b * 16 + t) // 128` in one nest, and `b // 8` in the next.
Node IndexForms::coarsened(Node node) {
  const int64_t divisor = node.is<FloorDiv, FloorMod>() ? node[1].constant().value_or(0) : 0;
  if (divisor < 2 || !analysis::is_index_type(node.dtype()) || !is_pure(node)) return node;
  const analysis::Affine dividend = bounds_.exact(node[0]);
  std::optional<analysis::SplitForm> best;
  for (const analysis::Term& least : dividend.terms) {
    const auto is_fine = [&](const analysis::Term& term) { return term.factor < least.factor; };
    const auto split = analysis::split_form(dividend, divisor, bounds_, is_fine);
    if (split && (!best || split->step > best->step)) best = split;
  }
  return best ? best->divided(divisor, node.is<FloorDiv>(), node.dtype()) : node;
}

analysis::Affine IndexForms::of(Node index) {
  return bounds_.through_lets(bounds_.affine(analysis::simplify(opened(index), bounds_)));
}

analysis::Interval IndexForms::range(const analysis::Affine& form, const Nodes& guards) {
  Nodes facts;
  for (const Node guard : guards) facts.push_back(analysis::simplify(opened(guard), bounds_));
  const analysis::Bounds::Scope scope(bounds_);
  for (const Node fact : facts) bounds_.assume(fact);
  return bounds_.range(form);
}

WindowUses::WindowUses(Func function) {
  const auto mention = [&](Node code, Node window) {
    visit(code, [&](Node part) {
      if (part.is<Var>()) firsts_.emplace(part, window);
    });
  };
  mention(function.params(), {});
  visit(function.body(), [&](Node node) {
    if (node.is<MatchBuffer>()) mention(node[0], node[0]);
    if (node.is<Var>()) firsts_.emplace(node, Node());
  });
  note(function.body());
}

void WindowUses::note(Node node) {
  if (node.is<MatchBuffer>()) {
    windows_.insert(node[0]);
    parents_.insert(node[1][0]);
    return note(list(node[1].operands(1)));
  }
  if (node.is<Var, Buffer>()) named_.insert(node);
  if (node.is<Buffer>() && windows_.contains(node)) return;
  for (const Node part : node.operands(node.is<Load, Store>() ? 1 : 0)) note(part);
}

bool WindowUses::binds(Buffer window, Node symbol) const {
  const auto found = firsts_.find(symbol);
  return found != firsts_.end() && found->second == window;
}

bool WindowUses::is_handed_on(Buffer window) const {
  return named_.contains(window) || named_.contains(window.data());
}

// A window that binds an offset has its parent's pointer.
bool WindowUses::can_move(Buffer window) const {
  const Node offset = window.elem_offset();
  return !parents_.contains(window) &&
         (!binds(window, offset) || !named_.contains(window.data()) || named_.contains(offset));
}

bool WindowUses::takes_any_stride(Buffer window, size_t axis) const {
  const Node stride = window.strides()[axis];
  if (stride && !binds(window, stride)) return false;
  return !is_handed_on(window) || window.shape()[axis].constant() == 1 ||
         (stride && named_.contains(stride));
}

BufferUses uses_of(Allocate allocation, Node scope, IndexForms& forms, const WindowUses& windows) {
  UseFinder finder(allocation, forms, windows);
  for (const Node statement : scope) finder.walk(statement);
  return std::move(finder.uses);
}

}  // namespace tenon::loops
