#include "cuda_dyn_shared/flow.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/effects.hpp>
#include <tenon/kind_services.hpp>

#include <tenon/draft/divergence.hpp>
#include <tenon/draft/search.hpp>

namespace tenon::cuda_dyn_shared {
namespace {

namespace simt = gpu::simt;

// For a pointer that is handed to code whose accesses are unknown: the widest that a thread has.
constexpr int64_t kOpaqueAlignment = 16;

class Builder {
 public:
  Builder(Flow& flow, Effects& effects, Func host)
      : flow_(flow), effects_(effects), divergence_(flow.kernel, effects_), bounds_(host) {
    effects_.note_aliases(flow.kernel.root);
    for (const Node launch : flow.kernel.axes) bounds_.enter(launch);
    add_step(Step::Kind::kWork);
    sequence(flow.kernel.body);
  }

 private:
  struct Address {
    size_t storage;
    Node offset;  // in bytes; none if it is unknown
  };

  size_t add_step(Step::Kind kind) {
    const size_t step = flow_.steps.size();
    flow_.steps.emplace_back().kind = kind;
    for (const size_t from : std::exchange(ends_, {step}))
      flow_.steps[from].next.push_back({step, {}});
    return step;
  }

  [[nodiscard]] bool is_uniform() const {
    return !has_left_ && !in_expansion_ && (open_.empty() || flow_.frames[open_.back()].is_uniform);
  }

  void sequence(Node statements) {
    const size_t sites_at_start = flow_.sites.size();
    for (size_t index = 0; index <= statements.size(); ++index) {
      const size_t position = in_expansion_ ? 0 : next_position_++;
      const bool is_open = is_uniform();
      const size_t gap = add_step(Step::Kind::kGap);
      const size_t sites_before = index < statements.size() ? flow_.sites.size() : sites_at_start;
      if (index < statements.size()) statement(statements[index]);
      if (!is_open || flow_.sites.size() == sites_before) continue;
      const auto loops = std::count_if(open_.begin(), open_.end(),
                                       [&](size_t frame) { return flow_.frames[frame].is_loop(); });
      flow_.gaps.push_back({gap, position, static_cast<size_t>(loops)});
    }
  }

  void statement(Node node) {
    const At at(node.location());
    if (node.is<For, While>()) return loop(node);
    if (node.is<If>()) return branch(If(node));
    if (node.is<Attr>()) return sequence(Attr(node).body());
    if (node.is<Block, MatchBuffer>()) throw Error("run lower-blocks before this pass");
    if (node.is<Allocate>()) return allocate(Allocate(node));
    if (node.is<StorageSync>()) {
      flow_.has_warp_barrier = flow_.has_warp_barrier || !gpu::is_block_barrier(node);
      if (gpu::is_block_barrier(node)) add_step(Step::Kind::kBarrier);
    } else if (node.kind() >= TENON_CORE_KIND_COUNT) {
      foreign(node);
    } else {
      add_step(Step::Kind::kWork);
      note_accesses(node);
      if (node.is<Let>()) bind(Let(node));
      if (node.is<Return>() && !is_uniform()) has_left_ = true;
    }
  }

  void allocate(Allocate node) {
    if (!gpu::is_shared(analysis::scope_of(node.data()))) return;
    const DType element = PointerType(node.data().type()).element().dtype();
    Node bytes = integer(element.bytes(), kInt64);
    for (const Node extent : node.extents()) {
      const Node most = gpu::launch_time_bound(extent, flow_.kernel.root);
      if (!most) {
        throw Error(fmt::format("the size of '{}' must be known when the kernel is launched",
                                label_of(node.data())));
      }
      const Node count = cast(kInt64, most);
      bytes = (bounds_.range(most).lo < 0 ? binary<Max>(count, 0) : count) * bytes;
    }
    addresses_[node.data()] = {{flow_.storages.size(), integer(0, kInt64)}};
    flow_.storages.push_back({node, bytes, element.bits / 8, open_.size()});
  }

  void bind(Let node) {
    bounds_.enter(node);
    if (node.var().dtype().is_handle()) {
      addresses_[node.var()] = resolve(node.value());
    } else {
      flow_.definitions[node.var()] = node.value();
    }
  }

  void within(Node construct, bool holds, Node body) {
    // A barrier of the author's is a promise that all threads get there.
    const bool is_promised = contains(construct, gpu::is_block_barrier);
    const bool is_together = is_uniform() && !divergence_.splits(construct) &&
                             For(construct).mode().text() != "vectorized";
    const size_t frame = flow_.frames.size();
    flow_.frames.push_back(
        {construct, holds, is_promised || is_together,
         construct.is<For>() ? bounds_.range(construct[0]) : analysis::Interval{},
         flow_.steps.size()});
    open_.push_back(frame);
    if (construct.is<While>()) {
      add_step(Step::Kind::kWork);
      note_accesses(construct[0]);
    }
    sequence(body);
    open_.pop_back();
    flow_.frames[frame].last_step = flow_.steps.size() - 1;
  }

  void loop(Node node) {
    const size_t head = add_step(Step::Kind::kWork);
    const analysis::Bounds::Scope scope(bounds_);
    analysis::Interval trips{0, 2};
    if (node.is<For>()) {
      note_accesses(list({node[1], node[2]}));
      trips = bounds_.difference(node[2], node[1]);
      bounds_.enter(node);
    }
    const size_t frame = flow_.frames.size();
    within(node, true, node[node.size() - 1]);
    if (trips.hi > 1) {
      const bool counts = flow_.frames[frame].is_uniform;
      flow_.steps.back().next.push_back({head + 1, counts ? std::optional(frame) : std::nullopt});
    }
    if (node.is<While>()) {
      ends_ = {head + 1};
    } else if (trips.lo < 1) {
      ends_.push_back(head);
    }
  }

  void branch(If node) {
    const size_t head = add_step(Step::Kind::kWork);
    note_accesses(node.condition());
    const size_t first_frame = flow_.frames.size();
    within(node, true, node.then());
    const std::vector<size_t> after_then = std::exchange(ends_, {head});
    if (node.otherwise()) {
      const size_t second_frame = flow_.frames.size();
      within(node, false, node.otherwise());
      if (!flow_.frames[first_frame].is_uniform) {  // both arms then run at once
        flow_.frames[first_frame].last_step = flow_.frames[second_frame].last_step;
        flow_.frames[second_frame].first_step = flow_.frames[first_frame].first_step;
      }
    }
    ends_.insert(ends_.end(), after_then.begin(), after_then.end());
  }

  void foreign(Node node) {
    const std::string_view kind = node.kind_name();
    if (kind == simt::kCommit || kind == simt::kWait) {
      add_step(kind == simt::kWait ? Step::Kind::kWait : Step::Kind::kCommit);
      flow_.steps.back().groups_left = node[0].integer();
      return;
    }
    add_step(Step::Kind::kWork);
    if (kind == simt::kAligned) {
      for (const Address& address : resolve(node[0])) align(address, node[1].integer());
    } else if (kind == simt::kCopy) {
      note_accesses(list(node.operands()));
      for (const Address& address : resolve(node[0])) {
        add_site(address, integer(0), node[2].integer(), true).is_async = true;
      }
    } else if (const Node expanded = expand(node)) {
      const bool was_expanding = std::exchange(in_expansion_, true);
      const bool was_collective = std::exchange(is_collective_, contains(expanded, [](Node part) {
                                                  return part.kind_name() == simt::kExchange;
                                                }));
      sequence(seq({expanded}));
      is_collective_ = was_collective;
      in_expansion_ = was_expanding;
    } else {
      note_accesses(node);
    }
  }

  std::vector<Address> resolve(Node pointer) {
    if (pointer.is<Var>()) return addresses_[pointer];
    if (pointer.is<Cast, Reinterpret>()) return resolve(pointer[0]);
    std::vector<Address> all;
    if (const AddressOf element{pointer}) {
      const Buffer view(element.buffer());
      const Node index = cast(kInt64, analysis::flat_index(view, element.indices()));
      all = resolve(view.data());
      for (Address& each : all) {
        if (each.offset) each.offset = each.offset + index * view.dtype().bytes();
      }
    } else if (pointer.is<Buffer, List>() || pointer.dtype().is_handle()) {
      for (const Node part : pointer) {
        for (const Address& each : resolve(part)) all.push_back({each.storage, {}});
      }
    }
    return all;
  }

  void align(const Address& address, int64_t alignment) {
    int64_t& known = flow_.storages[address.storage].alignment;
    known = std::max(known, alignment);
  }

  Site& add_site(const Address& address, Node index, int64_t bytes, bool writes) {
    flow_.steps.back().sites.push_back(flow_.sites.size());
    return flow_.sites.emplace_back(Site{address.storage,
                                         address.offset,
                                         index,
                                         bytes,
                                         writes,
                                         false,
                                         is_collective_,
                                         current_location(),
                                         flow_.steps.size() - 1,
                                         open_,
                                         {}});
  }

  void note_accesses(Node code) {
    visit(code, [&](Node node) {
      if (node.is<Load, Store>()) note_access(node);
      if (!node.is<Load, Buffer, List, Evaluate>()) note_pointers(node);
    });
  }

  void note_access(Node node) {
    const Buffer view(node[0]);
    const Node index = analysis::flat_index(view, node.operands(node.is<Store>() ? 2 : 1));
    for (const Address& address : resolve(view.data())) {
      align(address, gpu::access_alignment(node));
      Site& site = add_site(address, index, view.dtype().bytes(), node.is<Store>());
      if (!in_expansion_) site.value = Store(node).value();
    }
  }

  void note_pointers(Node node) {
    for (size_t index = node.is<Store>() ? 1 : 0; index < node.size(); ++index) {
      const TenonField* field = field_of_operand(node.info(), index);
      const bool escapes = node.is<Store, Cast, Reinterpret, Return>() && !node.dtype().is_handle();
      const Access access = field->flags & (kRead | kWrite);
      const bool is_opaque = node.is<Call, CallExtern>() || node.kind() >= TENON_CORE_KIND_COUNT;
      if (!escapes && (!is_opaque || access == 0)) continue;
      for (const Address& address : resolve(node[index])) {
        align(address, kOpaqueAlignment);
        add_site({address.storage, {}}, integer(0), 1, escapes || (access & kWrite) != 0);
        if (escapes || node.dtype().is_handle()) flow_.storages[address.storage].escapes = true;
      }
    }
  }

  Flow& flow_;
  Effects& effects_;
  gpu::Divergence divergence_;
  analysis::Bounds bounds_;
  std::unordered_map<Node, std::vector<Address>> addresses_;
  std::vector<size_t> ends_;  // the steps that lead to the next one
  std::vector<size_t> open_;
  size_t next_position_ = 0;
  bool in_expansion_ = false;
  bool is_collective_ = false;
  bool has_left_ = false;  // some threads may have returned
};

Node insert_barriers(Node node, const std::vector<size_t>& positions, size_t& next) {
  if (node.is<For, While, If, Attr>()) {
    return map_operands(node, [&](Node part) { return insert_barriers(part, positions, next); });
  }
  if (!node.is<Seq>()) return node;
  Nodes statements;
  for (size_t index = 0; index <= node.size(); ++index) {
    if (std::count(positions.begin(), positions.end(), next++) != 0) {
      const At at(node[std::min(index, node.size() - 1)].location());
      statements.push_back(make(StorageSync::kKind, {str("shared.dyn")}));
    }
    if (index < node.size()) statements.push_back(insert_barriers(node[index], positions, next));
  }
  return node.with_operands(statements);
}

}  // namespace

Flow::Flow(Effects& effects, Func host, const gpu::Kernel& of) : kernel(of) {
  const Builder builder(*this, effects, host);
  std::sort(gaps.begin(), gaps.end(), [](const Gap& a, const Gap& b) { return a.step < b.step; });
}

Node with_barriers(Node body, const std::vector<size_t>& positions) {
  size_t next = 0;
  return insert_barriers(body, positions, next);
}

}  // namespace tenon::cuda_dyn_shared
