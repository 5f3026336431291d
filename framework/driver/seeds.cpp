#include "driver/seeds.hpp"

#include <random>
#include <tenon/module.hpp>
#include <tenon/scalars.hpp>

namespace tenon::kernel {
namespace {

int64_t random_integer(DType dtype, Spread spread, std::mt19937_64& random) {
  const auto below = [&](uint64_t limit) { return static_cast<int64_t>(random() % limit); };
  if (dtype.is_bool() || spread == Spread::kBits) return below(2);
  if (spread == Spread::kIndices) return below(5);
  if (dtype.bits <= 16) return static_cast<int64_t>(random());
  if (spread == Spread::kCounts) return below(50);
  // Small values meet the program's constants and each other, and large ones wrap.
  if (spread == Spread::kAny && below(2) == 0) return static_cast<int64_t>(random());
  return below(2001) - (dtype.is_signed() ? 1000 : 0);
}

}  // namespace

void fill_randomly(std::span<char> bytes, DType dtype, Spread spread, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < bytes.size(); at += dtype.bytes()) {
    if (dtype.is_float()) {
      store_float(&bytes[at], dtype, static_cast<double>(random() % 2001) / 1000 - 1);
    } else {
      store_integer(&bytes[at], dtype, random_integer(dtype, spread, random));
    }
  }
}

bool has_open_loops(Node module) {
  bool is_open = false;
  for (const Node function : module) {
    const Nodes symbols = symbols_of(function[0].operands());
    std::unordered_set<Node> closed(symbols.begin(), symbols.end());
    visit(function, [&](Node node) {
      is_open = is_open || node.is<While, Call>();
      if (!node.is<For, LaunchThread, Allocate, Axis>()) return;
      for (const Node bound : node.operands(1)) {
        visit(bound.is<Seq>() ? Node() : bound, [&](Node part) {
          is_open = is_open || part.is<Load>() || (part.is<Var>() && !closed.contains(part));
        });
      }
      closed.insert(node[0]);
    });
  }
  return is_open;
}

}  // namespace tenon::kernel
