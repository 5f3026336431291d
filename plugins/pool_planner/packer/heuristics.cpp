#include <algorithm>
#include <numeric>

#include "packer/problem.hpp"

namespace tenon::packer {
namespace {

bool meet(const Item& a, const Item& b) {
  for (auto x = a.spans.begin(), y = b.spans.begin(); x != a.spans.end() && y != b.spans.end();) {
    if (x->start < y->stop && y->start < x->stop) return true;
    x->stop < y->stop ? ++x : ++y;
  }
  return false;
}

template <typename Key>
std::vector<size_t> order_by_falling(const Problem& problem, Key key) {
  std::vector<size_t> order(problem.items.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t index) { return problem.items[index].spans.empty(); });
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return key(problem.items[a]) > key(problem.items[b]);
  });
  return order;
}

Offsets fit_in_order(const Problem& problem, const std::vector<size_t>& order) {
  Offsets offsets(problem.items.size());
  std::vector<size_t> by_offset;
  for (const size_t index : order) {
    const Item& item = problem.items[index];
    int64_t& offset = offsets[index];
    for (const size_t other : by_offset) {
      if (offset + item.bytes <= offsets[other]) break;
      if (!meet(item, problem.items[other])) continue;
      offset =
          std::max(offset, align_up(offsets[other] + problem.items[other].bytes, item.alignment));
    }
    const auto is_lower = [&](size_t a, size_t b) { return offsets[a] < offsets[b]; };
    by_offset.insert(std::upper_bound(by_offset.begin(), by_offset.end(), index, is_lower), index);
  }
  return offsets;
}

}  // namespace

Offsets first_fit(const Problem& problem) {
  return fit_in_order(problem,
                      order_by_falling(problem, [](const Item& item) { return item.bytes; }));
}

Offsets first_fit_by_birth(const Problem& problem) {
  const auto earliness = [](const Item& item) {
    return std::pair(-int64_t{item.spans.front().start}, item.bytes);
  };
  return fit_in_order(problem, order_by_falling(problem, earliness));
}

Offsets skyline(const Problem& problem) {
  Offsets offsets(problem.items.size());
  std::vector<size_t> waiting = order_by_falling(problem, [](const Item& item) {
    return std::pair(item.spans.back().stop - item.spans.front().start, item.bytes);
  });
  std::vector<int64_t> floors(problem.section_count);
  while (!waiting.empty()) {
    const auto begin = std::min_element(floors.begin(), floors.end());
    const int64_t level = *begin;
    const auto end =
        std::find_if(begin, floors.end(), [&](int64_t floor) { return floor != level; });
    const auto chosen = std::find_if(waiting.begin(), waiting.end(), [&](size_t index) {
      const std::vector<Span>& spans = problem.items[index].spans;
      return spans.front().start >= begin - floors.begin() &&
             spans.back().stop <= end - floors.begin();
    });
    if (chosen == waiting.end()) {
      std::fill(begin, end,
                std::min(begin == floors.begin() ? INT64_MAX : begin[-1],
                         end == floors.end() ? INT64_MAX : *end));
      continue;
    }
    const Item& item = problem.items[*chosen];
    offsets[*chosen] = align_up(level, item.alignment);
    for (const Span span : item.spans) {
      std::fill(floors.begin() + span.start, floors.begin() + span.stop,
                offsets[*chosen] + item.bytes);
    }
    waiting.erase(chosen);
  }
  return offsets;
}

}  // namespace tenon::packer
