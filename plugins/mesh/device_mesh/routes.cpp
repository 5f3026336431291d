#include "device_mesh/routes.hpp"

#include <bit>

namespace tenon::device_mesh {
namespace {

uint64_t pair_key(LayoutId from, LayoutId to) { return uint64_t{from} << 32 | to; }

// Whether the chunks along this mesh axis lie end to end in the box that they make up.
bool is_outermost(const Layouts& layouts, LayoutId chunked, int64_t axis) {
  const Layout& layout = layouts[chunked];
  for (size_t dim = 0; (layout.spans.at(dim).all_axes() & only(axis)) == 0; ++dim) {
    if (layout.shape[dim] != 1) return false;
  }
  return true;
}

}  // namespace

Exchange::Exchange(const Layouts& layouts, LayoutId from, LayoutId to)
    : layouts_(layouts),
      from_(from),
      to_(to),
      sources_(layouts.mesh_of(from)),
      targets_(layouts.mesh_of(to)),
      copies_(~layouts[from].cutting_axes()) {
  const AxisSet fresh = layouts[to].partial & ~layouts[from].partial;
  kept_apart_ = &sources_ == &targets_ ? fresh & ~copies_ : 0;
  first_only_ = fresh & ~kept_apart_;
}

std::optional<Box> Exchange::piece(int64_t source, int64_t target) const {
  const BoxView owned = layouts_.box(from_, source);
  const BoxView wanted = layouts_.box(to_, target);
  if (shared_volume(owned, wanted) == 0 || !targets_.agree(target, 0, first_only_)) return {};
  const int64_t own = sources_.position_of(targets_.devices[target]);
  const int64_t nearest = own >= 0 ? own : target % sources_.size();
  if (!sources_.agree(source, nearest, copies_ | kept_apart_)) return {};
  Box box;
  for (size_t dim = 0; dim < owned.size(); ++dim) box.push_back(owned[dim].meet(wanted[dim]));
  return box;
}

std::vector<double> Exchange::lacking() const {
  const size_t rank = layouts_[from_].shape.size();
  const BoxView owned = layouts_.boxes(from_);
  const BoxView wanted = layouts_.boxes(to_);
  std::vector<AxisSet> cutting;
  for (const Span& span : layouts_[from_].spans) cutting.push_back(span.all_axes());
  std::vector<double> elements(targets_.size());
  for (int64_t target = 0; target < targets_.size(); ++target) {
    if (first_only_ != 0 && !targets_.agree(target, 0, first_only_)) continue;
    const int64_t own = sources_.position_of(targets_.devices[target]);
    int64_t needs = 1;
    int64_t has = own >= 0 ? 1 : 0;
    for (size_t dim = 0; dim < rank; ++dim) {
      const Range range = wanted[target * rank + dim];
      const int64_t held = own >= 0 ? range.meet(owned[own * rank + dim]).size() : 0;
      has *= held;
      if ((cutting[dim] & kept_apart_) == 0) {
        needs *= range.size();
      } else if ((cutting[dim] & ~kept_apart_) == 0) {
        needs *= held;
      } else {
        int64_t length = 0;
        for (const int64_t source : sources_.group(own, cutting[dim] & ~kept_apart_)) {
          length += range.meet(owned[source * rank + dim]).size();
        }
        needs *= length;
      }
    }
    elements[target] = static_cast<double>(needs - has);
  }
  return elements;
}

std::vector<double> elements_received(const Layouts& layouts, const Move& move) {
  if (!move.reduces()) return Exchange(layouts, move.from, move.to).lacking();
  const Mesh& mesh = layouts.mesh_of(move.to);
  const auto members = static_cast<double>(mesh.shape[move.axis]);
  std::vector<double> elements(mesh.size());
  for (int64_t position = 0; position < mesh.size(); ++position) {
    const double others =
        static_cast<double>(volume(layouts.box(move.to, position))) * (members - 1);
    elements[position] = move.motion == Motion::kAllReduce ? 2 * others / members : others;
  }
  return elements;
}

double most_received(const Layouts& layouts, const Move& move) {
  const std::vector<double> elements = elements_received(layouts, move);
  return *std::max_element(elements.begin(), elements.end());
}

const Route& Router::route(LayoutId from, LayoutId to) {
  if (const auto known = routes_.find(pair_key(from, to)); known != routes_.end()) {
    return known->second;
  }
  Route found = find(from, to);
  return routes_[pair_key(from, to)] = std::move(found);
}

Route Router::through(const Move& move, LayoutId to) {
  Route whole = route(move.to, to);
  whole.moves.insert(whole.moves.begin(), move);
  // One reduction starts many routes.
  const auto [known, is_new] = reductions_.try_emplace(pair_key(move.from, move.to), 0);
  if (is_new) known->second = most_received(layouts_, move);
  whole.elements += known->second;
  return whole;
}

Route Router::find(LayoutId from, LayoutId to) {
  if (from == to) return {};
  const Layout& source = layouts_[from];
  const Layout& target = layouts_[to];
  const bool is_same_mesh = source.mesh == target.mesh;
  const AxisSet stays = is_same_mesh && source.reduction == target.reduction ? target.partial : 0;
  const AxisSet due = source.partial & ~stays;
  if (due == 0) {
    const double elements = most_received(layouts_, {Motion::kPointToPoint, from, to});
    return {{elements == 0 ? Move{Motion::kLocal, from, to} : named(from, to)}, elements};
  }
  std::optional<Route> best;
  const auto consider = [&](const Move& move) {
    Route candidate = through(move, to);
    if (!best || std::pair(candidate.elements, candidate.moves.size()) <
                     std::pair(best->elements, best->moves.size())) {
      best = std::move(candidate);
    }
  };
  for (AxisSet rest = due; rest != 0; rest &= rest - 1) {
    const int64_t axis = std::countr_zero(rest);
    Layout reduced = source;
    reduced.partial &= ~only(axis);
    consider({Motion::kAllReduce, from, layouts_.add(reduced), axis});
    for (size_t dim = 0; dim < source.shape.size(); ++dim) {
      if (is_same_mesh && (target.spans[dim].all_axes() & only(axis)) == 0) continue;
      Layout scattered = reduced;
      scattered.spans[dim].axes.push_back(axis);
      consider({Motion::kReduceScatter, from, layouts_.add(scattered), axis});
    }
  }
  return *best;
}

// An all-gather undoes the innermost cut of a dimension; an all-to-all hands it to another.
Move Router::named(LayoutId from, LayoutId to) const {
  const Layout& source = layouts_[from];
  for (size_t dim = 0; dim < source.spans.size(); ++dim) {
    if (source.spans[dim].axes.empty()) continue;
    Layout gathered = source;
    const int64_t axis = gathered.spans[dim].axes.back();
    gathered.spans[dim].axes.pop_back();
    if (gathered == layouts_[to]) return {Motion::kAllGather, from, to, axis};
    for (Span& other : gathered.spans) {
      other.axes.push_back(axis);
      if (gathered == layouts_[to]) return {Motion::kAllToAll, from, to, axis};
      other.axes.pop_back();
    }
  }
  return {Motion::kPointToPoint, from, to};
}

int64_t Router::staging(const Move& move) {
  const auto unless_outermost = [&](LayoutId chunked, LayoutId whole) {
    return is_outermost(layouts_, chunked, move.axis) ? 0 : layouts_.largest(whole);
  };
  switch (move.motion) {
    case Motion::kAllGather: return unless_outermost(move.from, move.to);
    case Motion::kReduceScatter: return unless_outermost(move.to, move.from);
    case Motion::kAllToAll:
      return unless_outermost(move.from, move.to) + unless_outermost(move.to, move.from);
    case Motion::kPointToPoint: break;
    default: return 0;
  }
  const auto [known, is_new] = stagings_.try_emplace(pair_key(move.from, move.to), 0);
  if (!is_new) return known->second;
  const Exchange exchange(layouts_, move.from, move.to);
  const Mesh& sources = layouts_.mesh_of(move.from);
  const Mesh& targets = layouts_.mesh_of(move.to);
  const AxisSet cutting = layouts_[move.from].cutting_axes();
  std::unordered_map<int64_t, int64_t> elements;
  for (int64_t target = 0; target < targets.size(); ++target) {
    const int64_t own = sources.position_of(targets.devices[target]);
    for (const int64_t source : sources.group(own >= 0 ? own : target % sources.size(), cutting)) {
      const std::optional<Box> piece =
          source == own ? std::nullopt : exchange.piece(source, target);
      if (!piece) continue;
      for (const int64_t device : {sources.devices[source], targets.devices[target]}) {
        known->second = std::max(known->second, elements[device] += volume(*piece));
      }
    }
  }
  return known->second;
}

}  // namespace tenon::device_mesh
