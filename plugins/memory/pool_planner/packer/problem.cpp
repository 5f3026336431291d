#include "pool_planner/packer/problem.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <stdexcept>
#include <tenon/call.hpp>
#include <tuple>

namespace tenon::pool_planner::packer {
namespace {

// Covers the conflicts with cliques, each of which becomes a moment of its own after `time`.
// Larger cliques give a better bound, so each grows greedily.
void add_conflicts(const TenonPackProblem& given, int64_t time,
                   std::vector<TenonLifetime>& lifetimes) {
  std::vector<std::set<uint64_t>> neighbours(given.conflict_count != 0 ? given.buffer_count : 0);
  for (const auto [first, second] : std::span(given.conflicts, given.conflict_count)) {
    if (first == second) continue;
    neighbours.at(first).insert(second);
    neighbours.at(second).insert(first);
  }
  auto uncovered = neighbours;
  for (uint64_t buffer = 0; buffer < uncovered.size(); ++buffer) {
    while (!uncovered[buffer].empty()) {
      std::vector<uint64_t> clique{buffer, *uncovered[buffer].begin()};
      for (const uint64_t other : neighbours[clique[1]]) {
        const auto conflicts = [&](uint64_t member) { return neighbours[member].contains(other); };
        if (std::all_of(clique.begin(), clique.end(), conflicts)) clique.push_back(other);
      }
      for (const uint64_t member : clique) {
        lifetimes.push_back({member, time, time + 1, 0, 0});
        for (const uint64_t other : clique) uncovered[member].erase(other);
      }
      ++time;
    }
  }
}

// Renumbers times as sections, and gives their count.
Index number_sections(std::vector<TenonLifetime>& lifetimes) {
  std::vector<std::pair<int64_t, size_t>> starts;
  std::vector<std::pair<int64_t, size_t>> stops;
  for (const TenonLifetime& lifetime : lifetimes) {
    starts.emplace_back(lifetime.start, starts.size());
    stops.emplace_back(lifetime.stop, stops.size());
  }
  std::sort(starts.begin(), starts.end());
  std::sort(stops.begin(), stops.end());
  Index count = 0;
  auto start = starts.begin();
  for (const auto& [time, index] : stops) {
    const auto before = start;
    for (; start != starts.end() && start->first < time; ++start)
      lifetimes[start->second].start = count;
    if (start != before) ++count;
    lifetimes[index].stop = count;
  }
  return count;
}

}  // namespace

Problem::Problem(const TenonPackProblem& given) : items(given.buffer_count) {
  constexpr uint64_t kLimit = uint64_t{1} << 62;
  uint64_t total = 0;
  uint64_t highest_pin = 0;
  for (size_t index = 0; index < items.size(); ++index) {
    const int64_t pin = given.pins != nullptr ? given.pins[index] : -1;
    if (given.alignments[index] == 0) throw std::invalid_argument("an alignment is 0");
    total += std::min(given.bytes[index], kLimit) + std::min(given.alignments[index], kLimit);
    highest_pin = std::max<uint64_t>(highest_pin, std::max<int64_t>(pin, 0));
    if (total >= kLimit || total + highest_pin >= kLimit)
      throw Error("together the buffers have more bytes than fit in 62 bits");
    items[index] = {static_cast<int64_t>(given.bytes[index]),
                    static_cast<int64_t>(given.alignments[index]), pin};
  }
  std::vector<TenonLifetime> lifetimes;
  for (const TenonLifetime& life : std::span(given.lifetimes, given.lifetime_count)) {
    const auto bytes = static_cast<uint64_t>(items.at(life.buffer).bytes);
    if (life.start < life.stop && life.free_below < bytes &&
        life.free_above < bytes - life.free_below) {
      lifetimes.push_back(life);
    }
  }
  if (given.conflict_count != 0) {
    add_conflicts(given, number_sections(lifetimes), lifetimes);
    std::erase_if(lifetimes,
                  [&](const TenonLifetime& life) { return items[life.buffer].bytes == 0; });
  }
  set_lifetimes(std::move(lifetimes));
}

Problem::Problem(const Problem& whole, std::span<const Index> chosen) {
  std::vector<TenonLifetime> lifetimes;
  for (const Index index : chosen) {
    const Item& item = whole.items[index];
    for (const Piece& piece : whole.pieces_of(index)) {
      lifetimes.push_back({items.size(), piece.start, piece.stop, static_cast<uint64_t>(piece.low),
                           static_cast<uint64_t>(item.bytes - piece.high)});
    }
    items.push_back({item.bytes, item.alignment, item.pin});
  }
  set_lifetimes(std::move(lifetimes));
}

void Problem::set_lifetimes(std::vector<TenonLifetime> lifetimes) {
  section_count = number_sections(lifetimes);
  const auto by_item = [](auto& a, auto& b) {
    return std::tie(a.buffer, a.start) < std::tie(b.buffer, b.start);
  };
  if (!std::is_sorted(lifetimes.begin(), lifetimes.end(), by_item))
    std::sort(lifetimes.begin(), lifetimes.end(), by_item);
  for (const TenonLifetime& life : lifetimes) {
    Item& item = items[life.buffer];
    const Piece piece{static_cast<Index>(life.start), static_cast<Index>(life.stop),
                      static_cast<int64_t>(life.free_below),
                      item.bytes - static_cast<int64_t>(life.free_above)};
    Piece* last = item.piece_count != 0 ? &pieces_.back() : nullptr;
    if (last == nullptr) {
      item.first_piece = pieces_.size();
      item.start = piece.start;
    }
    const bool continues = last != nullptr && piece.start == last->stop && piece.low == last->low &&
                           piece.high == last->high;
    if (continues || (last != nullptr && piece.start < last->stop)) {
      *last = {last->start, std::max(last->stop, piece.stop), std::min(last->low, piece.low),
               std::max(last->high, piece.high)};
    } else {
      pieces_.push_back(piece);
      ++item.piece_count;
    }
    item.stop = pieces_.back().stop;
  }
  measure();
}

void Problem::measure() {
  for (Index index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    const int64_t pin = std::max<int64_t>(item.pin, 0);
    step = std::gcd(step, std::gcd(item.bytes, pin));
    if (item.piece_count != 0) grid = std::gcd(grid, item.alignment);
    has_pins = has_pins || item.is_pinned();
    for (const Piece& piece : pieces_of(index)) {
      has_windows = has_windows || piece.high - piece.low != item.bytes;
      step = std::gcd(step, std::gcd(piece.low, piece.high));
    }
  }
  step = std::max<int64_t>(step, 1);
  // Aligning a multiple of the step must give one.
  for (int64_t before = 0; before != step;) {
    before = step;
    for (const Item& item : items) {
      if (step % item.alignment != 0) step = std::gcd(step, item.alignment);
    }
  }
  grid = has_windows ? 1 : std::max<int64_t>(grid, 1);
}

Order Problem::movable() const {
  Order order;
  for (Index index = 0; index < items.size(); ++index) {
    if (items[index].piece_count != 0 && !items[index].is_pinned()) order.push_back(index);
  }
  return order;
}

Offsets Problem::initial_offsets() const {
  Offsets offsets;
  offsets.reserve(items.size());
  for (const Item& item : items) offsets.push_back(std::max<int64_t>(item.pin, 0));
  return offsets;
}

int64_t Problem::height_of(const Offsets& offsets) const {
  int64_t height = 0;
  for (size_t index = 0; index < offsets.size(); ++index)
    height = std::max(height, offsets[index] + items[index].bytes);
  return height;
}

// All but the topmost item of a section take their bytes rounded up to the grid.
std::vector<int64_t> Problem::loads() const {
  std::vector<std::pair<Index, int64_t>> paddings;  // where one starts, or as its negative ends
  std::vector<int64_t> loads(section_count + 1);
  for (const Piece& piece : pieces_) {
    const int64_t bytes = piece.high - piece.low;
    const int64_t rounded = round_up(bytes, grid);
    loads[piece.start] += rounded;
    loads[piece.stop] -= rounded;
    if (rounded != bytes)
      paddings.insert(paddings.end(),
                      {{piece.start, rounded - bytes}, {piece.stop, bytes - rounded}});
  }
  std::partial_sum(loads.begin(), loads.end(), loads.begin());
  loads.pop_back();
  std::sort(paddings.begin(), paddings.end());
  std::multiset<int64_t> live{0};
  auto next = paddings.begin();
  for (Index section = 0; section < section_count; ++section) {
    for (; next != paddings.end() && next->first == section; ++next) {
      next->second > 0 ? live.insert(next->second) : live.erase(live.find(-next->second));
    }
    loads[section] -= *live.rbegin();
  }
  return loads;
}

int64_t Problem::lower_bound() const {
  int64_t bound = height_of(initial_offsets());
  for (const int64_t load : loads()) bound = std::max(bound, load);
  return bound;
}

}  // namespace tenon::pool_planner::packer
