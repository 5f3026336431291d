// The pass: gives each kernel its barriers, and one region of bytes for its `shared.dyn` buffers.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>

#include <tenon/draft/gpu_card.hpp>
#include "cuda_dyn_shared/barriers.hpp"
#include "cuda_dyn_shared/global_stores.hpp"
#include "cuda_dyn_shared/stored_values.hpp"

namespace tenon::cuda_dyn_shared {
namespace {

constexpr int64_t kLargestStatic = int64_t{48} << 10;
constexpr int64_t kLargestOfAnyCard = int64_t{227} << 10;
constexpr double kFinalEffort = 0.02;

struct Totals {
  int64_t bytes = 0;
  int64_t barriers = 0;
  int64_t inserted = 0;
  int64_t kernels = 0;
};

// Static buffers stay as they are, unless CUDA would refuse them.
std::vector<size_t> choose_merged(const Flow& flow, int64_t& static_bytes) {
  const auto stays = [](const Storage& storage) {
    return analysis::scope_of(storage.allocation.data()) != "shared.dyn" && storage.bytes.is<Int>();
  };
  for (const Storage& storage : flow.storages)
    static_bytes += stays(storage) ? bytes_at(storage.bytes, 0) : 0;
  const bool folds = option("fold_static").integer() != 0 || static_bytes > kLargestStatic;
  if (folds) static_bytes = 0;
  std::vector<size_t> merged;
  for (size_t index = 0; index < flow.storages.size(); ++index) {
    if (folds || !stays(flow.storages[index])) merged.push_back(index);
  }
  return merged;
}

void report_incurable(const Flow& flow, Hazards& hazards, Effects& effects) {
  std::set<std::pair<uint32_t, uint32_t>> told;
  for (const Hazard& hazard : hazards.incurable()) {
    const Site& first = flow.sites[hazard.first];
    const Site& second = flow.sites[hazard.second];
    // With a warp barrier the author orders the lanes, though not within one statement.
    if (flow.has_warp_barrier && first.step != second.step) continue;
    const bool is_one_store = hazard.first == hazard.second && !hazard.distance.loop && first.value;
    const Agreement agreement =
        is_one_store ? agreement_at(hazard.first, flow, effects) : Agreement::kNone;
    if (agreement == Agreement::kSure) continue;
    const std::string_view why = agreement == Agreement::kUnknown
                                     ? "it is one store, which is right only if they have one value"
                                 : first.step == second.step ? "it is one statement"
                                                             : "not all threads get there";
    const auto message = [&](std::string_view race) {
      return fmt::format(
          "threads {} on '{}' between line {} and line {}, where no barrier can stand: {}", race,
          label_of(flow.storages[first.storage].allocation.data()), first.where.line,
          second.where.line, why);
    };
    if (!flow.has_warp_barrier && agreement == Agreement::kNone &&
        hazards.verdict(hazard) == Verdict::kSurely)
      throw Error(second.where, message("race"));
    if (!told.emplace(std::minmax(first.where.line, second.where.line)).second) continue;
    // A wmma store whose address is not followed seems to meet itself.
    const bool is_one_warp_action = first.step == second.step && first.is_collective;
    (is_one_warp_action ? remark : warn)(second.where, message("may race"));
  }
  for (const Storage& storage : flow.storages) {
    if (!storage.escapes) continue;
    warn(
        storage.allocation.location(),
        fmt::format("the address of '{}' is kept, so it shares no bytes, and accesses through that "
                    "address need barriers of their own",
                    label_of(storage.allocation.data())));
  }
}

class Merger {
 public:
  Merger(Effects& effects, Func host, const gpu::Kernel& kernel, int64_t limit)
      : effects_(effects),
        host_(host),
        limit_(limit),
        flow_(effects, host, kernel),
        hazards_(flow_),
        merged_(choose_merged(flow_, static_bytes_)),
        placer_(flow_, hazards_.liveness(), merged_) {}

  Node merge(Totals& totals) {
    report_incurable(flow_, hazards_, effects_);
    warn_of_global_races(effects_, flow_.kernel);
    const int64_t room = limit_ - static_bytes_;
    Barriers barriers = barriers_for_data(flow_, hazards_, placer_);
    const bool fits = placer_.height(layout_with(barriers)) <= room;
    if (!fits || option("add_barriers").integer() != 0) barriers = tightened(barriers, room);
    const Layout& layout = layout_with(barriers);
    if (placer_.height(layout) > room) refuse(layout);

    std::vector<size_t> positions;
    for (size_t gap = 0; gap < barriers.size(); ++gap) {
      if (barriers[gap]) positions.push_back(flow_.gaps[gap].position);
    }
    const Node body = with_barriers(flow_.kernel.body, positions);
    totals.bytes = std::max(totals.bytes, placer_.height(layout));
    totals.inserted += std::ssize(positions);
    visit(body, [&](Node node) { totals.barriers += gpu::is_block_barrier(node) ? 1 : 0; });
    ++totals.kernels;
    if (merged_.empty() || option("merge").integer() == 0) return flow_.kernel.with_body(body);
    placer_.report(fmt::format("Shared memory of kernel {} ({})", totals.kernels, host_.text()),
                   layout, room);
    return rewritten(body, layout);
  }

 private:
  const Layout& layout_with(const Barriers& barriers) {
    const packing::Conflicts conflicts = hazards_.conflicts(barriers);
    const Layout& quick = placer_.place(conflicts, kTrialEffort);
    const Layout& thorough = placer_.place(conflicts, kFinalEffort);
    return thorough.cost <= quick.cost ? thorough : quick;
  }

  Barriers tightened(const Barriers& needed, int64_t room) {
    const Layout& lowest =
        placer_.place(hazards_.conflicts(Barriers(needed.size(), true)), kTrialEffort);
    if (lowest.cost >= layout_with(needed).cost) return needed;
    const bool wants_lowest = option("add_barriers").integer() != 0;
    return barriers_for_space(flow_, hazards_, placer_, [&](const Layout& layout) {
      return wants_lowest ? layout.cost <= lowest.cost : placer_.height(layout) <= room;
    });
  }

  // A list of the storage's name, its size, and the first and last lines that touch it.
  [[nodiscard]] Node description(size_t storage) const {
    int64_t first = 0;
    int64_t last = 0;
    for (const Site& site : flow_.sites) {
      if (site.storage != storage) continue;
      if (first == 0) first = site.where.line;
      last = site.where.line;
    }
    const Storage& each = flow_.storages[storage];
    return list({str(label_of(each.allocation.data())), each.bytes, integer(first), integer(last)});
  }

  [[noreturn]] void refuse(const Layout& layout) const {
    std::string message =
        fmt::format("this kernel needs {} bytes of shared memory, and the limit is {}:",
                    placer_.height(layout) + static_bytes_, limit_);
    for (size_t storage = 0; storage < flow_.storages.size(); ++storage) {
      const Node row = description(storage);
      message += fmt::format("\n  {}: {} bytes, in use from line {} to line {}", row[0].text(),
                             bytes_at(row[1], option("extent").integer()), row[2].integer(),
                             row[3].integer());
    }
    throw Error(message);
  }

  // Symbolic offsets are bound ahead of the kernel.
  Node rewritten(Node body, const Layout& layout) {
    analysis::Bounds bounds(host_);
    Nodes ahead;
    std::vector<Node> offsets(flow_.storages.size());
    const auto top_of = [&](const std::vector<size_t>& storages) {
      Node top = integer(0, kInt64);
      for (const size_t each : storages) {
        const bool is_covered = std::any_of(storages.begin(), storages.end(), [&](size_t other) {
          return std::count(layout.below[other].begin(), layout.below[other].end(), each) != 0;
        });
        if (!is_covered) top = binary<Max>(top, offsets[each] + flow_.storages[each].bytes);
      }
      return analysis::simplify(top, bounds);
    };
    for (const size_t storage : layout.order) {
      const int64_t alignment = flow_.storages[storage].alignment;
      const Node floor = top_of(layout.below[storage]);
      Node offset = analysis::simplify(
          binary<FloorDiv>(floor + (alignment - 1), alignment) * alignment, bounds);
      if (!offset.is<Int>()) {
        const std::string_view name = flow_.storages[storage].allocation.data().text();
        bounds.enter(ahead.emplace_back(let(var(fmt::format("{}_offset", name), kInt64), offset)));
        offset = ahead.back()[0];
      }
      offsets[storage] = offset;
    }

    const Buffer region = buffer("dyn_shared", list({top_of(layout.order)}), kUInt8, "shared.dyn");
    Nodes descriptions;
    for (size_t storage = 0; storage < flow_.storages.size(); ++storage)
      descriptions.push_back(description(storage));
    Nodes statements{make(Allocate::kKind, {region.data(), region.shape()},
                          {{"annotations", map({{"buffers", list(descriptions)}})}}),
                     decl_buffer(region)};
    Substitution removed;
    for (const size_t storage : merged_) {
      const Allocate allocation = flow_.storages[storage].allocation;
      const At at(allocation.location());
      statements.push_back(let(allocation.data(), address_of(region, {offsets[storage]})));
      removed[allocation] = seq();
    }
    statements.push_back(substitute(body, removed));
    ahead.push_back(flow_.kernel.with_body(seq(statements)));
    check_bytes(gpu::Kernel(ahead.back()));
    return seq(ahead);
  }

  // The same analysis once more, now on bytes of the region, whichever buffers they belong to.
  void check_bytes(const gpu::Kernel& kernel) const {
    const Flow flow(effects_, host_, kernel);
    Hazards hazards(flow);
    hazards.for_each(Barriers(flow.gaps.size(), false), [&](const Hazard& hazard) {
      if (hazards.verdict(hazard) != Verdict::kSurely) return true;
      throw std::logic_error(fmt::format("the layout makes line {} race with line {}",
                                         flow.sites[hazard.first].where.line,
                                         flow.sites[hazard.second].where.line));
    });
  }

  Effects& effects_;
  Func host_;
  int64_t limit_;
  Flow flow_;
  Hazards hazards_;
  int64_t static_bytes_ = 0;
  std::vector<size_t> merged_;
  Placer placer_;
};

// With no card named, whatever some card can launch is built; the launch checks the one that it
// meets.
int64_t shared_limit(Node module) {
  if (option("limit")) return option("limit").integer();
  const std::optional<gpu::Card> card = gpu::card_of(module);
  return card ? card->shared_bytes : kLargestOfAnyCard;
}

Node merge_shared(Node module) {
  if (option("extent").integer() < 0) throw Error({}, "the option 'extent' cannot be negative");
  Totals totals;
  Effects effects(module);
  const Node result = map_operands(module, [&](Node function) {
    if (!function.is<Func>()) return function;
    const Func host = gpu::gather_kernels(Func(function));
    return gpu::map_kernels(host, [&](const gpu::Kernel& kernel) {
      return Merger(effects, host, kernel, shared_limit(module)).merge(totals);
    });
  });
  metric("dyn_shared.bytes", totals.bytes);
  metric("dyn_shared.barriers", totals.barriers);
  metric("dyn_shared.barriers_inserted", totals.inserted);
  return gpu::marked_as_lacking_barriers(result, false);
}

}  // namespace
}  // namespace tenon::cuda_dyn_shared

TENON_COMPONENTS(tenon::pass<tenon::cuda_dyn_shared::merge_shared>("merge-shared"));
