#include "cuda_schedule/uses.hpp"

#include <algorithm>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/access_parts.hpp>

namespace tenon::cuda_schedule {
namespace {

using analysis::Bounds;

class Survey {
 public:
  explicit Survey(Host& host) : host_(host) {}

  std::vector<Storage> of(Node body) {
    host_.effects.note_aliases(body);
    walk(body, true);
    Effects::Touched touched = host_.effects.of(body);
    for (Storage& storage : storages_) {
      for (const Node owner : host_.effects.owners(storage.view)) {
        storage.is_written = storage.is_written || (touched[owner] & kWrite) != 0;
        storage.is_plain =
            storage.is_plain && owner == storage.view.data() && !handed_.contains(owner);
      }
      storage.is_inner = declared_.contains(storage.view.data());
    }
    return std::move(storages_);
  }

 private:
  void walk(Node node, bool is_certain) {
    if (node.is<DeclBuffer>()) declared_.insert(data_of(node));
    if (node.is<Allocate, DeclBuffer>()) return;
    if (node.is<Var>()) hand_on(node);
    has_asserted_ = has_asserted_ || node.is<Assert>();
    const bool may_skip = node.is<If, IfThenElse, And, Or, While>();
    const bool may_be_empty = node.is<For>() && host_.bounds.difference(node[2], node[1]).lo < 1;
    for (size_t index = node.is<Load, Store>() ? 1 : 0; index < node.size(); ++index)
      walk(node[index], is_certain && !may_be_empty && (!may_skip || index == 0));
    if (node.is<Load, Store>()) note(node, is_certain && !has_asserted_);
  }

  void hand_on(Node pointer) {
    for (const Node owner : host_.effects.owners(pointer)) handed_.insert(owner);
  }

  void note(Node site, bool is_certain) {
    const Buffer view(site[0]);
    const Node index = site[site.size() - 1];
    if (host_.effects.owners(view) != Nodes{view.data()}) hand_on(view);
    auto storage = std::find_if(storages_.begin(), storages_.end(), [&](const Storage& each) {
      return each.view.data() == view.data();
    });
    if (storage == storages_.end()) storage = storages_.insert(storage, {view, {}});
    storage->uses.push_back({site, index, is_certain});
    storage->is_written = storage->is_written || site.is<Store>();
    storage->is_plain = storage->is_plain && analysis::is_flat(view) && index.dtype().lanes == 1 &&
                        view.dtype() == storage->view.dtype().scalar();
    storage->has_one_index =
        storage->has_one_index && is_same_index(index, storage->index(), host_.bounds);
  }

  Host& host_;
  std::vector<Storage> storages_;
  NodeSet handed_;
  NodeSet declared_;
  bool has_asserted_ = false;
};

// The uses that one vector can serve: those of each index, unless a store could come between.
std::vector<std::vector<Use>> runs_of(const Storage& storage, Bounds& bounds) {
  if (!storage.is_plain || storage.is_inner || analysis::scope_of(storage.view.data()) == "local")
    return {};
  if (storage.is_written) {
    const bool is_stored =
        std::any_of(storage.uses.begin(), storage.uses.end(),
                    [](const Use& use) { return use.is_certain && use.site.is<Store>(); });
    if (!storage.has_one_index || !storage.uses.front().is_certain || !is_stored) return {};
    return {storage.uses};
  }
  std::vector<std::vector<Use>> runs;
  for (const Use& use : storage.uses) {
    const auto run = std::find_if(runs.begin(), runs.end(), [&](const std::vector<Use>& each) {
      return is_same_index(each.front().index, use.index, bounds);
    });
    if (run != runs.end()) {
      run->push_back(use);
    } else if (use.is_certain && bounds.purity(use.index) == analysis::Purity::kPure) {
      runs.push_back({use});
    }
  }
  return runs;
}

}  // namespace

std::vector<Storage> storages_in(Node body, Host& host) { return Survey(host).of(body); }

bool is_same_index(Node a, Node b, Bounds& bounds) {
  return bounds.purity(a) == analysis::Purity::kPure &&
         bounds.affine(a).plus(bounds.affine(b), -1).is_zero();
}

NodeSet bound_in(Node code) {
  NodeSet bound;
  visit(code, [&](Node node) {
    if (node.is<For, Let>()) bound.insert(node[0]);
    return node.category() != "expr";
  });
  return bound;
}

bool is_aligned_run(Node index, Node counter, int64_t lanes, Bounds& bounds) {
  const analysis::Affine form = bounds.affine(index);
  return stride_of(index, counter, bounds) == 1 && form.constant % lanes == 0 &&
         std::all_of(form.terms.begin(), form.terms.end(), [&](const analysis::Term& term) {
           return term.atom == counter || term.factor % lanes == 0;
         });
}

int widest_lanes(Node body, Node counter, Host& host) {
  const NodeSet inner = bound_in(body);
  int64_t widest = 0;
  for (const Storage& storage : storages_in(body, host)) {
    const int64_t bytes = storage.view.dtype().bytes();
    for (const std::vector<Use>& run : runs_of(storage, host.bounds)) {
      const Node index = run.front().index;
      if (!mentions(index, inner) && is_aligned_run(index, counter, 2, host.bounds))
        widest = std::max(widest, bytes);
    }
  }
  return widest == 0 ? 1 : static_cast<int>(kVectorBytes / widest);
}

Node redirected(Node body, const std::vector<Use>& uses, Buffer to, Node index) {
  NodeSet sites;
  for (const Use& use : uses) sites.insert(use.site);
  return rewrite(body, [&](Node original, Node node) {
    if (!sites.contains(original)) return node;
    return node.is<Load>() ? load(to, {index}) : store(to, {index}, Store(node).value());
  });
}

PerfectNest without_temporaries(PerfectNest nest, Host& host) {
  const NodeSet inner = bound_in(nest.body);
  const size_t count = storages_in(nest.body, host).size();
  Nodes declarations;
  // Each change makes new sites, but keeps the storages in their order.
  for (size_t position = 0; position < count; ++position) {
    const Storage storage = storages_in(nest.body, host)[position];
    const Node pointer = storage.view.data();
    if (!storage.is_plain || !storage.is_written || !storage.has_one_index || storage.is_inner ||
        mentions(storage.index(), inner) || !host.is_private(pointer, nest.body)) {
      continue;
    }
    const Buffer held = local_buffer(pointer.text(), 1, storage.view.dtype());
    declarations.push_back(allocate_buffer(held));
    nest.body = redirected(nest.body, storage.uses, held, integer(0));
    host.release(pointer);
  }
  return {nest.counters, seq({seq(declarations), nest.body})};
}

PerfectNest with_merged_counters(PerfectNest nest, Host& host) {
  while (nest.counters.size() > 1) {
    const Counters pair(nest.counters.end() - 2, nest.counters.end());
    const DType dtype = index_type(pair);
    const Counter merged{var(pair.back().var.text(), dtype), points_of(pair, dtype)};
    const analysis::Bounds::Scope scope(host.bounds);
    host.bounds.bind_counter(merged.var, integer(0, dtype), merged.extent);
    const Node body =
        analysis::simplify(substitute(nest.body, values_at(pair, merged.var)), host.bounds);
    if (contains(body, [&](Node node) {
          return node.is<FloorDiv, FloorMod>() && mentions(node, merged.var);
        })) {
      break;
    }
    nest.counters.pop_back();
    nest.counters.back() = merged;
    nest.body = body;
  }
  return nest;
}

Node in_vectors(Node body, Node lane, int lanes, Host& host) {
  host.bounds.bind_counter(lane, integer(0), integer(lanes));
  body = analysis::simplify(seq({body}), host.bounds);
  const NodeSet inner = bound_in(body);
  const Node all = ramp(integer(0), 1, lanes);
  Nodes before;
  Nodes after;
  std::unordered_map<Node, Buffer> holders;  // by site
  for (const Storage& storage : storages_in(body, host)) {
    for (const std::vector<Use>& run : runs_of(storage, host.bounds)) {
      const Node index = run.front().index;
      const bool gains = lanes == 1 ? storage.is_written && run.size() > 1
                                    : is_aligned_run(index, lane, lanes, host.bounds);
      if (!gains || mentions(index, inner)) continue;
      const Node first = analysis::simplify(substitute(index, {{lane, integer(0)}}), host.bounds);
      const Node view = run.front().site[0];
      const Buffer held = local_buffer(view.text(), lanes, view.dtype());
      before.push_back(allocate_buffer(held));
      if (run.front().site.is<Load>())
        before.push_back(store(held, {all}, load(view, {ramp(first, 1, lanes)})));
      if (storage.is_written)
        after.push_back(store(view, {ramp(first, 1, lanes)}, load(held, {all})));
      for (const Use& use : run) holders[use.site] = held;
    }
  }
  body = rewrite(body, [&](Node original, Node node) {
    const auto held = holders.find(original);
    if (held == holders.end()) return node;
    return node.is<Load>() ? load(held->second, {lane})
                           : store(held->second, {lane}, Store(node).value());
  });
  return seq({seq(before), for_loop(lane, integer(0), integer(lanes), body, "unroll"), seq(after)});
}

}  // namespace tenon::cuda_schedule
