// Proves that code writes all of some storage. Only stores that surely run count, under loops with
// constant bounds and with indices that are affine in their counters.
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>

#include "loops/check/checks.hpp"

namespace tenon::loops {
namespace {

using analysis::Interval;
using analysis::Wide;

constexpr size_t kMostRuns = 1 << 16;
constexpr int kDeepestCall = 8;

bool covers_param(Node module, Func function, size_t position, Node shape, int depth);

class Coverage {
 public:
  Coverage(Node module, Node pointer, int64_t bytes, int depth)
      : module_(module), pointer_(pointer), bytes_(bytes), depth_(depth) {}

  bool is_whole(Node statements) {
    walk(statements);
    std::sort(runs_.begin(), runs_.end(), [](Interval a, Interval b) { return a.lo < b.lo; });
    Wide end = 0;
    for (const Interval run : runs_) {
      if (run.lo <= end) end = std::max(end, run.hi + 1);
    }
    return end >= bytes_;
  }

 private:
  void walk(Node statements) {
    const analysis::Bounds::Scope scope(bounds_);
    for (const Node node : statements) {
      if (contains_statement(node, [](Node each) { return each.is<Return>(); })) return;
      if (node.is<Let>()) bounds_.enter(node);
      if (node.is<For, LaunchThread>()) loop(node);
      if (node.is<Attr>()) walk(Attr(node).body());
      if (node.is<If>()) branch(If(node));
      if (node.is<Store>()) add(Store(node));
      if (node.is<Evaluate>() && node[0].is<Call>()) call(Call(node[0]));
    }
  }

  void loop(Node node) {
    const Interval start = node.is<For>() ? bounds_.range(node[1]) : Interval();
    const Interval stop = bounds_.range(node[node.is<For>() ? 2 : 1]);
    if (start.hi >= stop.lo) return;
    const analysis::Bounds::Scope scope(bounds_);
    bounds_.enter(node);
    counters_[node[0]] = {start.hi, stop.lo - 1};
    walk(node[node.size() - 1]);
  }

  // An element counts if both sides store to it.
  void branch(If node) {
    if (bounds_.proves(node.condition())) return walk(node.then());
    for (const Node each : node.then()) {
      if (each.is<Store>() && stores_to(node.otherwise(), Store(each))) add(Store(each));
    }
  }

  static bool stores_to(Node statements, Store like) {
    return std::any_of(statements.begin(), statements.end(), [&](Node each) {
      if (each.is<If>()) return stores_to(each[1], like) && stores_to(each[2], like);
      return each.is<Store>() && each[0] == like.buffer() &&
             equal(list(Store(each).indices()), list(like.indices()));
    });
  }

  void call(Call node) {
    const Nodes args = node.args();
    for (size_t position = 0; position < args.size() && depth_ < kDeepestCall; ++position) {
      const Buffer view(args[position]);
      if (view.data() != pointer_ || view.strides() || view.elem_offset()) continue;
      const Func callee(find_function(module_, node.callee().text()));
      const std::optional<int64_t> bytes = analysis::constant_bytes(view);
      if (bytes && covers_param(module_, callee, position, view.shape(), depth_ + 1))
        runs_.push_back({0, *bytes - 1});
    }
  }

  void add(Store node) {
    const Buffer view(node.buffer());
    if (view.data() != pointer_) return;
    const Wide size = view.dtype().bytes();
    Node index = analysis::simplify(analysis::flat_index(view, node.indices()), bounds_);
    std::vector<std::pair<Wide, Wide>> strides;  // in bytes, each with its count
    if (const Ramp lanes{index}) {
      if (lanes.stride().constant() <= 0) return;
      strides.emplace_back(lanes.stride().integer() * size, lanes.dtype().lanes);
      index = lanes.base();
    }
    if (index.dtype().lanes != 1) return;
    const analysis::Affine form = bounds_.through_lets(bounds_.exact(index));
    Wide first = form.constant * size;
    for (const analysis::Term& term : form.terms) {
      const auto found = counters_.find(term.atom);
      if (found == counters_.end()) return;
      const Interval values = found->second;
      first += term.factor * size * (term.factor > 0 ? values.lo : values.hi);
      strides.emplace_back(analysis::magnitude(term.factor) * size, values.hi - values.lo + 1);
    }
    add_runs({first, first + size - 1}, strides);
  }

  // Short strides lengthen the run, and the others repeat it.
  void add_runs(Interval run, std::vector<std::pair<Wide, Wide>> strides) {
    std::sort(strides.begin(), strides.end());
    std::vector<Wide> shifts{0};
    for (const auto& [stride, count] : strides) {
      if (stride <= run.hi - run.lo + 1) {
        run.hi += stride * (count - 1);
        continue;
      }
      const size_t before = shifts.size();
      if (runs_.size() + count * before > kMostRuns) return;
      while (shifts.size() < count * before)
        shifts.push_back(shifts[shifts.size() - before] + stride);
    }
    for (const Wide shift : shifts) runs_.push_back({run.lo + shift, run.hi + shift});
  }

  Node module_;
  Node pointer_;
  int64_t bytes_;
  int depth_;
  analysis::Bounds bounds_;
  std::unordered_map<Node, Interval> counters_;  // the values that each surely takes
  std::vector<Interval> runs_;                   // of bytes
};

bool covers_param(Node module, Func function, size_t position, Node shape, int depth) {
  const Buffer param(function.params()[position]);
  if (!param) return false;
  Substitution extents;
  for (size_t axis = 0; param.shape().size() == shape.size() && axis < shape.size(); ++axis) {
    const Node extent = param.shape()[axis];
    if (extent.is<Var>()) extents[extent] = cast(extent.dtype(), shape[axis]);
  }
  const std::optional<int64_t> bytes =
      analysis::constant_bytes(buffer("tensor", shape, param.dtype()));
  const Node body = extents.empty() ? function.body() : substitute(function.body(), extents);
  return bytes && Coverage(module, param.data(), *bytes, depth).is_whole(body);
}

}  // namespace

bool writes_whole(Node module, Node statements, Node pointer, int64_t bytes) {
  return Coverage(module, pointer, bytes, 0).is_whole(statements);
}

bool writes_whole_param(Node module, Func function, size_t position, Node shape) {
  return covers_param(module, function, position, shape, 0);
}

}  // namespace tenon::loops
