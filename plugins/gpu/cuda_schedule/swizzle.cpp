#include "cuda_schedule/swizzle.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/divisors.hpp>
#include <tenon/draft/kinds/cuda.hpp>

namespace tenon::cuda_schedule {
namespace {

constexpr int64_t kRunsPerBankRow = 8;

class Swizzler {
 public:
  Swizzler(Allocate tile, int64_t pitch, analysis::Bounds& bounds)
      : data_(tile.data()),
        element_(data_.type()[0].dtype()),
        pitch_(pitch),
        run_(kVectorBytes / element_.bytes()),
        bounds_(bounds) {}

  Node operator()(Node node) {
    if (node.is<Allocate, DeclBuffer>()) return node;
    if (node.is<For, Let>()) bounds_.enter(node);
    if (const kinds::cuda::Ldmatrix fetch{node};
        fetch && is_access(fetch.shared()) && fetch.shared_offset().constant() == 0) {
      const Node index = moved(last_index_of(fetch.shared()), run_);
      return node.with_operand(kinds::cuda::Ldmatrix::Slot::shared,
                               fetch.shared().with_operand(AddressOf::Slot::indices, index));
    }
    if (node.is<Load, Store>() && is_access(node)) {
      Nodes operands = node.operands();
      for (size_t index = 1; index < operands.size(); ++index)
        operands[index] = (*this)(operands[index]);
      const Node index = operands.back();
      const int lanes = index.dtype().lanes;
      if (lanes > 1 && Ramp(index).stride().constant() != 1) is_possible = false;
      if (is_possible) operands.back() = ramp(moved(lanes > 1 ? index[0] : index, lanes), 1, lanes);
      return node.with_operands(operands);
    }
    if (node == data_) is_possible = false;
    return map_operands(node, *this);
  }

  bool is_possible = true;

 private:
  [[nodiscard]] bool is_access(Node node) const {
    const Buffer view(node[0]);
    return view.data() == data_ && view.dtype() == element_ && analysis::is_flat(view);
  }

  // The row stays a term of its own, so that a step of eight rows is still a constant offset.
  Node moved(Node index, int64_t count) {
    if (run_ % count != 0 || !is_multiple(index, count, bounds_)) is_possible = false;
    const int64_t runs = pitch_ / run_;
    const int64_t patterns = std::min(runs, kRunsPerBankRow);
    const auto simple = [&](Node value) { return analysis::simplify(value, bounds_); };
    const Node row = simple(quotient(index, pitch_));
    const Node pattern =
        simple(modulo(simple(quotient(row, kRunsPerBankRow / patterns)), patterns));
    const Node run = simple(quotient(simple(modulo(index, pitch_)), run_));
    const Node within = binary<BitXor>(simple(modulo(run, patterns)), pattern);
    return row * pitch_ + (simple(quotient(run, patterns)) * patterns + within) * run_ +
           simple(modulo(index, run_));
  }

  Node data_;
  DType element_;
  int64_t pitch_;
  int64_t run_;
  analysis::Bounds& bounds_;
};

}  // namespace

bool is_multiple(Node index, int64_t count, analysis::Bounds& bounds) {
  return analysis::known_divisor(index, count, bounds) == count;
}

Node swizzled(Node code, Allocate tile, analysis::Bounds& bounds) {
  const Node extents = tile.extents();
  const DType element = tile.data().type()[0].dtype();
  const int64_t pitch = extents.size() < 2 ? 0 : extents[extents.size() - 1].integer();
  const int64_t bytes = pitch * element.bytes();
  const bool has_rows = bytes == 2 * kVectorBytes || bytes == 4 * kVectorBytes ||
                        (bytes > 0 && bytes % (kRunsPerBankRow * kVectorBytes) == 0);
  if (has_rows && element.lanes == 1) {
    const analysis::Bounds::Scope scope(bounds);
    Swizzler swizzler(tile, pitch, bounds);
    const Node result = swizzler(code);
    if (swizzler.is_possible) return result;
  }
  remark(tile.location(), fmt::format("'{}' is not swizzled: that takes rows of 32, 64 or a "
                                      "multiple of 128 bytes, and accesses "
                                      "that each stay within an aligned run of 16",
                                      label_of(tile.data())));
  return code;
}

}  // namespace tenon::cuda_schedule
