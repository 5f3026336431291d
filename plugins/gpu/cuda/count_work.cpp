// Counts launches and multiply-adds from the program's text. Both arms of a branch count, unless
// it parts the blocks, and so does the padding of a tile.
#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/draft/nests.hpp>
#include <tenon/kind_services.hpp>

#include "cuda/kinds.hpp"
#include "cuda/passes.hpp"

namespace tenon::cuda {
namespace {

// Stands for a symbolic extent, and for the length of a loop that only the data decide.
constexpr int64_t kAssumedExtent = 128;
constexpr double kWmmaMultiplyAdds = 16 * 16 * 16;  // in each of its three shapes
constexpr double kMmaResults = 16 * 8;

// The products that a store adds to its own target.
int64_t multiply_adds_of(Store store) {
  const Node value = store.value();
  const Node meaning = value.kind() >= TENON_CORE_KIND_COUNT ? expand(value) : Node();
  const std::optional<analysis::Update> update =
      analysis::update_of(meaning ? store.with_operand(Store::Slot::value, meaning) : store);
  if (!update || update->operation != Add::kKind) return 0;
  const auto is_product = [](Node term) { return (term.is<Cast>() ? term[0] : term).is<Mul>(); };
  return std::ranges::count_if(update->terms, is_product) * store.value().dtype().lanes;
}

class WorkCounter {
 public:
  // `times` is how often the node runs, over all threads.
  void count(Node node, double times) {
    const At at(node.location());
    if (node.is<Seq>()) {
      for (const Node statement : node) count(statement, times);
    } else if (node.is<LaunchThread>()) {
      count_kernel(gpu::Kernel(node), times);
    } else if (const For loop{node}) {
      const double trips = most_trips(loop.start(), loop.stop());
      bounds_.enter(loop);
      count(loop.body(), times * trips);
    } else if (const If branch{node}; Lt(branch.condition()).a() == block_ && block_) {
      count_by_blocks(branch, times);
    } else if (node.is<Let>()) {
      bounds_.enter(node);
    } else if (node.is<Store>()) {
      on_other_units_ += times * static_cast<double>(multiply_adds_of(Store(node)));
    } else if (node.kind_name() == kMma) {
      on_tensor_cores_ += times * kMmaResults * Mma(node).k / gpu::kWarpSize;
    } else if (node.kind_name() == kWmma) {
      on_tensor_cores_ += times * kWmmaMultiplyAdds / gpu::kWarpSize;
    } else {
      for (const Node part : node) {
        if (part.is<Seq>()) count(part, times);
      }
    }
  }

  void report() const {
    metric("cuda.launches", launches_);
    metric("cuda.single_thread_launches", single_thread_launches_);
    metric("cuda.tensor_core_share",
           on_tensor_cores_ > 0 ? on_tensor_cores_ / (on_tensor_cores_ + on_other_units_) : 0);
  }

 private:
  void count_kernel(const gpu::Kernel& kernel, double times) {
    double threads = 1;
    for (const LaunchThread axis : kernel.axes) {
      if (!axis) continue;
      threads *= most_trips(integer(0, axis.extent().dtype()), axis.extent());
      bounds_.enter(axis);
    }
    if (threads > 0) launches_ += times;
    if (threads == 1) single_thread_launches_ += times;
    block_ = kernel.axes[0].var();
    first_block_ = 0;
    blocks_ = most_trips(integer(0, kernel.extent(0).dtype()), kernel.extent(0));
    count(kernel.body, times * threads);
  }

  // `if block < border`, as in kernels that share a launch: each arm has its own blocks.
  void count_by_blocks(If branch, double times) {
    const auto stated = static_cast<double>(bounds_.range(branch.condition()[1]).hi);
    const double first = first_block_;
    const double all = blocks_;
    const double below = std::clamp(stated - first, 0.0, all);
    for (const bool holds : {true, false}) {
      first_block_ = holds ? first : first + below;
      blocks_ = holds ? below : all - below;
      if (blocks_ > 0) count(holds ? branch.then() : branch.otherwise(), times * blocks_ / all);
    }
    first_block_ = first;
    blocks_ = all;
  }

  double most_trips(Node start, Node stop) {
    const auto most =
        std::min(bounds_.range(stop - start).hi, bounds_.range(stop).hi - bounds_.range(start).lo);
    const bool is_unbounded = most >= INT32_MAX && !stop.constant();
    return is_unbounded ? kAssumedExtent : std::max(static_cast<double>(most), 0.0);
  }

  analysis::Bounds bounds_;
  Node block_;
  double first_block_ = 0;  // of those that reach this point
  double blocks_ = 0;
  double launches_ = 0;
  double single_thread_launches_ = 0;
  double on_tensor_cores_ = 0;
  double on_other_units_ = 0;
};

}  // namespace

void report_work(Func host) {
  Substitution assumed;
  for (const Node symbol : symbols_of(host.params().operands()))
    assumed[symbol] = integer(kAssumedExtent, symbol.dtype());
  WorkCounter counter;
  counter.count(substitute(host.body(), assumed), 1);
  counter.report();
}

}  // namespace tenon::cuda
