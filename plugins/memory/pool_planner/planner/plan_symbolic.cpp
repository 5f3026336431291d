// The packer plans the storage for one typical size. What is kept of that plan is only which piece
// lies below which: each starts where the highest of those below it ends. That holds for any size.
#include "pool_planner/planner/plan_symbolic.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/draft/packing.hpp>
#include <tenon/draft/search.hpp>
#include <tenon/effects.hpp>

namespace tenon::pool_planner {
namespace {

constexpr int64_t kTypicalExtent = 32;

struct Piece {
  Node allocation;
  int64_t first = INT64_MAX;  // the statements that use it
  int64_t last = -1;

  [[nodiscard]] bool meets(const Piece& other) const {
    return first <= other.last && other.first <= last;
  }
};

class SymbolicPlanner {
 public:
  SymbolicPlanner(Node module, Func entry)
      : entry_(entry), symbols_(symbols_of(entry.params().operands())) {
    for (const Node statement : entry.body()) {
      if (!can_plan(Allocate(statement))) continue;
      numbers_[statement[0]] = pieces_.size();
      pieces_.push_back({statement});
    }
    if (pieces_.size() < 2) return;
    Effects effects(module);
    for (int64_t now = 0; const Node statement : entry.body()) {
      for (const auto& [owner, access] : effects.of(statement)) {
        if (!numbers_.contains(owner)) continue;
        Piece& piece = pieces_[numbers_[owner]];
        piece.first = std::min(piece.first, now);
        piece.last = (access & kEscape) != 0 ? INT32_MAX : std::max(piece.last, now);
      }
      ++now;
    }
  }

  Func plan() {
    if (pieces_.size() < 2) return entry_;
    const Buffer arena = buffer("arena", list({place_pieces()}), kUInt8);
    head_.push_back(allocate_buffer(arena));
    metric("pools.symbolic_buffers", static_cast<double>(pieces_.size()));
    const Node body = map_operands(entry_.body(), [&](Node statement) {
      if (!statement.is<Allocate>() || !numbers_.contains(statement[0])) return statement;
      return let(statement[0], address_of(arena, {starts_[numbers_[statement[0]]]}));
    });
    return Func(entry_.with_operand(Func::Slot::body, seq({seq(head_), body})));
  }

 private:
  // Its size must be known, and harmless to work out, when the entry starts.
  [[nodiscard]] bool can_plan(Allocate node) const {
    if (!node || analysis::scope_of(node.data()) != "global" || node.annotations() ||
        analysis::constant_bytes(node)) {
      return false;
    }
    return !contains(node.extents(), [&](Node part) {
      if (part.is<Var>()) return std::ranges::count(symbols_, part) == 0;
      if (part.is<FloorDiv>()) return part[1].constant() <= 0;
      return !part.is<List, Int, Add, Sub, Mul, Min, Max, Cast>();
    });
  }

  static Node bytes_of(const Piece& piece) {
    Node bytes = integer(piece.allocation[0].type()[0].dtype().bytes(), kInt64);
    for (const Node extent : piece.allocation[1])
      bytes = bytes * cast(kInt64, extent.is<Int>() ? extent : binary<Max>(extent, 0));
    return bytes;
  }

  [[nodiscard]] std::vector<size_t> from_lowest_to_highest() const {
    Substitution typical;
    for (const Node symbol : symbols_) typical[symbol] = integer(kTypicalExtent, symbol.dtype());
    std::vector<packing::PackItem> items;
    for (const Piece& piece : pieces_) {
      const analysis::Wide bytes =
          analysis::Bounds().range(substitute(bytes_of(piece), typical)).hi;
      items.push_back(
          {static_cast<int64_t>(std::clamp<analysis::Wide>(bytes, 1, INT32_MAX)), 1, {}});
      if (piece.first <= piece.last) items.back().lifetimes = {{piece.first, piece.last + 1}};
    }
    const std::vector<int64_t> offsets = packing::pack(items, {.effort = 0}).offsets;
    std::vector<size_t> order(pieces_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t piece) { return offsets[piece]; });
    return order;
  }

  Node bound(std::string_view name, Node value) {
    return head_.emplace_back(let(var(name, value.dtype()), value))[0];
  }

  // No piece is so large that the sum of all could overflow. Dividing cannot overflow itself.
  void check_sizes() {
    const int64_t most = (int64_t{1} << 62) / std::ssize(pieces_);
    Nodes claims;
    for (const Piece& piece : pieces_) {
      Node room = integer(most / piece.allocation[0].type()[0].dtype().bytes(), kInt64);
      Node least = integer(1, kInt64);
      for (const Node extent : piece.allocation[1]) {
        const Node wide = cast(kInt64, extent);
        room = binary<FloorDiv>(room, binary<Max>(wide, 1));
        if (wide.constant().value_or(0) <= 0) least = binary<Min>(least, wide);
      }
      const Node claim = binary<Ge>(room, least);
      if (std::ranges::any_of(claims, [&](Node known) { return equal(known, claim); })) continue;
      claims.push_back(claim);
      head_.push_back(
          make(Assert::kKind, {claim, str("the tensors are too large for any memory")}));
    }
  }

  // Gives the bytes of all.
  Node place_pieces() {
    const int64_t alignment = option("alignment").integer();
    if (!std::has_single_bit(static_cast<uint64_t>(alignment)) || alignment < 64 || alignment > 256)
      throw Error({}, "plan-symbolic.alignment must be 64, 128 or 256");
    check_sizes();
    starts_.resize(pieces_.size());
    std::vector<std::pair<size_t, Node>> ends;
    Node top = integer(0, kInt64);
    for (const size_t number : from_lowest_to_highest()) {
      Node start = integer(0, kInt64);
      for (const auto& [below, end] : ends) {
        if (!pieces_[number].meets(pieces_[below])) continue;
        start = start.is<Int>() ? end : bound("start", binary<Max>(start, end));
      }
      starts_[number] = start;
      const Node padded = bytes_of(pieces_[number]) + (alignment - 1);
      const Node end = bound("end", start + binary<BitAnd>(padded, -alignment));
      ends.emplace_back(number, end);
      top = bound("top", binary<Max>(top, end));
    }
    return top;
  }

  Func entry_;
  Nodes symbols_;
  std::vector<Piece> pieces_;
  std::unordered_map<Node, size_t> numbers_;
  Nodes starts_;
  Nodes head_;
};

}  // namespace

Node plan_symbolic(Node module) {
  const Func entry(entry_of(module));
  return map_operands(module, [&](Node function) -> Node {
    return function == entry ? SymbolicPlanner(module, entry).plan() : function;
  });
}

}  // namespace tenon::pool_planner
