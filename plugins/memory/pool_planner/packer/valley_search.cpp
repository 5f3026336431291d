#include "pool_planner/packer/valley_search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

namespace tenon::pool_planner::packer {
namespace {

constexpr size_t kBits = 64;

bool meet(std::span<const Piece> a, std::span<const Piece> b) {
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    if (x->start < y->stop && y->start < x->stop) return true;
    x->stop < y->stop ? ++x : ++y;
  }
  return false;
}

// 1, 1, 2, 1, 1, 2, 4, ...: within a constant factor of the best schedule of restarts.
int64_t luby(uint64_t index) {
  while (!std::has_single_bit(index + 1)) index -= std::bit_floor(index) - 1;
  return static_cast<int64_t>((index + 1) / 2);
}

}  // namespace

ValleySearch::ValleySearch(const Problem& problem, Budget& budget, uint64_t seed)
    : problem_(problem),
      items_(problem.items),
      budget_(budget),
      random_(seed),
      words_(items_.size() / kBits + 1),
      neighbours_(items_.size() * words_),
      unplaced_(words_),
      padding_(problem.section_count),
      offsets_(problem.initial_offsets()),
      preferences_(items_.size()),
      blame_(problem.section_count, 1),
      dead_ends_(std::bit_ceil(std::min<size_t>(256 * items_.size() + 1, 1 << 17))),
      floors_(problem.section_count),
      to_place_(problem.section_count),
      furthest_stop_(problem.section_count + 1),
      part_of_(problem.section_count + 1),
      level_until_(problem.section_count + 1),
      options_(problem.section_count + 1) {
  for (Index index = 0; index < items_.size(); ++index) {
    const Item& item = items_[index];
    bounds_.push_back({offsets_[index], offsets_[index]});
    salts_.push_back(random_() | 1);
    twins_.push_back(index);
    if (item.piece_count == 0) continue;
    unplaced_[index / kBits] |= uint64_t{1} << index % kBits;
    is_evenly_aligned_ = is_evenly_aligned_ && item.alignment == problem.grid;
    for (Index earlier = 0; earlier < index; ++earlier) {
      const Item& other = items_[earlier];
      if (other.stop <= item.start || item.stop <= other.start ||
          !meet(problem.pieces_of(index), problem.pieces_of(earlier)))
        continue;
      neighbours_[index * words_ + earlier / kBits] |= uint64_t{1} << earlier % kBits;
      neighbours_[earlier * words_ + index / kBits] |= uint64_t{1} << index % kBits;
      const auto traits = [](const Item& of) {
        return std::tie(of.start, of.stop, of.bytes, of.alignment, of.pin, of.piece_count);
      };
      if (item.piece_count == 1 && traits(item) == traits(other)) twins_[index] = twins_[earlier];
    }
    const int64_t padding = round_up(item.bytes, problem.grid) - item.bytes;
    for (Index section = item.start; padding != 0 && section < item.stop; ++section) {
      padding_[section] = std::max(padding_[section], padding);
    }
  }
  budget.spend(2 * std::ssize(items_) * std::ssize(items_));
}

template <typename Each>
void ValleySearch::for_unplaced_neighbours(Index item, Each each) {
  int64_t work = 0;
  for (size_t word = 0; word < words_; ++word) {
    for (uint64_t bits = neighbours_[item * words_ + word] & unplaced_[word]; bits != 0;
         bits &= bits - 1) {
      each(static_cast<Index>(word * kBits + std::countr_zero(bits)));
      work += 2;
    }
  }
  budget_.spend(work + 20);
}

void ValleySearch::set(Index item, Bounds bounds) {
  trail_.push_back({item, false, bounds_[item]});
  bounds_[item] = bounds;
}

void ValleySearch::place(Index item) {
  offsets_[item] = bounds_[item].low;
  unplaced_[item / kBits] &= ~(uint64_t{1} << item % kBits);
  trail_.push_back({item, true, {}});
  const int64_t top = offsets_[item] + items_[item].bytes;
  for_unplaced_neighbours(item, [&](Index other) {
    if (top <= bounds_[other].rest) return;
    const int64_t rest = round_up(top, items_[other].alignment);
    set(other, {rest, std::max(rest, bounds_[other].low)});
  });
}

void ValleySearch::undo_to(size_t changes) {
  for (; trail_.size() > changes; trail_.pop_back()) {
    const Change& change = trail_.back();
    if (change.is_placement) {
      unplaced_[change.item / kBits] |= uint64_t{1} << change.item % kBits;
    } else {
      bounds_[change.item] = change.before;
    }
  }
}

void ValleySearch::blame(Index start, Index stop) {
  ++failures_;
  for (Index section = start; section < stop; ++section) blame_[section] += 1.0 / (stop - start);
}

// An item that waits for a support lies at least on the lowest top that one could have.
bool ValleySearch::lift_waiting(const Group& group) {
  int64_t lowest_top = INT64_MAX;
  for (const Index item : group.items) {
    if (is_supported(item))
      lowest_top = std::min(lowest_top, bounds_[item].low + items_[item].bytes);
  }
  for (auto next = group.items.rbegin(); next != group.items.rend(); ++next) {
    const Item& item = items_[*next];
    const Bounds own = bounds_[*next];
    if (own.low == own.rest && (!item.is_pinned() || own.low == item.pin)) continue;
    int64_t lowest = INT64_MAX;
    int64_t support = INT64_MAX;
    for_unplaced_neighbours(*next, [&](Index other) {
      lowest = std::min(lowest, bounds_[other].low);
      support = std::min(support, bounds_[other].low + items_[other].bytes);
    });
    // If nothing can take the place that it passed up, the plan would not be settled.
    if (item.is_pinned() || lowest_top == INT64_MAX || lowest >= own.rest + item.bytes) {
      blame(item.start, item.stop);
      return false;
    }
    const int64_t low = round_up(std::max(support, lowest_top), item.alignment);
    if (low > own.low) set(*next, {own.rest, low});
  }
  return true;
}

// In each section and for each level, what cannot start below that level must fit above it.
bool ValleySearch::check_sections(Group& group) {
  Order& order = group.items;
  int64_t work = 200 + 25 * std::ssize(order) + 4 * int64_t{group.stop - group.start};
  // From one step to the next, few items change their place in the order.
  for (size_t next = 1; next < order.size(); ++next) {
    const Index item = order[next];
    size_t at = next;
    for (; at > 0 && bounds_[order[at - 1]].low < bounds_[item].low; --at)
      order[at] = order[at - 1];
    order[at] = item;
    work += static_cast<int64_t>(next - at);
  }
  int64_t* const __restrict to_place = to_place_.data();
  int64_t* const __restrict floors = floors_.data();
  for (Index section = group.start; section < group.stop; ++section) {
    to_place[section] = -padding_[section];
    floors[section] = INT64_MAX;
  }
  for (const Index item : order) {
    const int64_t low = bounds_[item].low;
    const int64_t room = capacity_ - low;
    const int64_t bytes = round_up(items_[item].bytes, problem_.grid);
    for (const Piece& piece : problem_.pieces_of(item)) {
      int64_t signs =
          room - items_[item].bytes;  // a branch here would keep the loop from vectorizing
      for (size_t section = piece.start, stop = piece.stop; section < stop; ++section) {
        floors[section] = low;
        signs |= room - (to_place[section] += bytes);
      }
      work += (piece.stop - piece.start) / 2;
      if (signs >= 0) continue;
      const auto overflows = [&](int64_t load) { return load > room; };
      const auto count = std::count_if(to_place + piece.start, to_place + piece.stop, overflows);
      for (Index section = piece.start; section < piece.stop; ++section) {
        if (overflows(to_place[section])) blame_[section] += 1.0 / static_cast<double>(count);
      }
      ++failures_;
      budget_.spend(work);
      return false;
    }
  }
  budget_.spend(work);
  return true;
}

// Where no item crosses from one section to the next, the two sides can be solved apart. The
// likeliest to fail comes first. Not inlined: its locals would weigh on each level of the search.
[[gnu::noinline]] std::vector<ValleySearch::Group> ValleySearch::split(Group all) {
  std::fill(&furthest_stop_[all.start], &furthest_stop_[all.stop], 0);
  for (const Index item : all.items) {
    Index& stop = furthest_stop_[items_[item].start];
    stop = std::max(stop, items_[item].stop);
  }
  std::vector<Group> parts;
  for (Index section = all.start; section < all.stop; ++section) {
    if (furthest_stop_[section] == 0) continue;
    if (parts.empty() || parts.back().stop <= section) parts.push_back({{}, section, 0});
    parts.back().stop = std::max(parts.back().stop, furthest_stop_[section]);
    part_of_[section] = static_cast<Index>(parts.size() - 1);
  }
  if (parts.size() == 1) {
    parts[0] = std::move(all);
    return parts;
  }
  for (const Index item : all.items) parts[part_of_[items_[item].start]].items.push_back(item);
  for (Group& part : parts)
    part.blame = *std::max_element(blame_.begin() + part.start, blame_.begin() + part.stop);
  std::ranges::stable_sort(parts, std::greater{}, &Group::blame);
  return parts;
}

Outcome ValleySearch::solve_parts(Order items) {
  if (items.empty()) return Outcome::kFound;
  Group all{std::move(items), problem_.section_count, 0};
  for (const Index item : all.items) {
    all.start = std::min(all.start, items_[item].start);
    all.stop = std::max(all.stop, items_[item].stop);
  }
  if (!lift_waiting(all) || !check_sections(all)) return Outcome::kImpossible;
  std::vector<Group> parts = split(std::move(all));
  for (Group& part : parts) {
    const Outcome outcome = solve(part, /*is_checked=*/parts.size() == 1);
    if (outcome != Outcome::kFound) return outcome;
  }
  return Outcome::kFound;
}

uint64_t ValleySearch::state_of(const Group& group) const {
  uint64_t state = 0;
  for (const Index item : group.items) {
    const uint64_t bits =
        (bounds_[item].low * 0x9E3779B97F4A7C15U + bounds_[item].rest * 0xD6E8FEB86659FD93U + 1) *
        salts_[item];
    state += (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9U;
  }
  return state;
}

// On level ground, an item that spans the whole group can be moved to the bottom of any plan.
const Index* ValleySearch::find_foundation(const Group& group) const {
  const Order& order = group.items;
  if (!is_evenly_aligned_ || bounds_[order.front()].low != bounds_[order.back()].low)
    return nullptr;
  const Index* found = nullptr;
  for (const Index& index : order) {
    const Item& item = items_[index];
    if (!is_supported(index) || item.is_pinned()) return nullptr;
    const bool spans =
        item.piece_count == 1 && item.start == group.start && item.stop == group.stop;
    if (spans && item.bytes % problem_.grid == 0) found = &index;
  }
  return found;
}

Outcome ValleySearch::solve(Group& group, bool is_checked) {
  const uint64_t state = state_of(group);
  DeadEnd& dead_end = dead_ends_[state >> 20 & (dead_ends_.size() - 1)];
  if (dead_end.state == state && dead_end.capacity >= capacity_) {
    ++failures_;
    return Outcome::kImpossible;
  }
  while (std::exchange(is_checked, false) || (lift_waiting(group) && check_sections(group))) {
    if (failures_ > restart_at_ || budget_.is_past(work_limit_)) return Outcome::kUnknown;
    const Index* const foundation = find_foundation(group);
    const Index chosen = foundation != nullptr ? *foundation : choose_item(group);
    const size_t changes = trail_.size();
    Order others = group.items;
    std::erase(others, chosen);
    place(chosen);
    if (const Outcome outcome = solve_parts(std::move(others)); outcome != Outcome::kImpossible)
      return outcome;
    undo_to(changes);
    if (foundation != nullptr) break;
    for (const Index item : group.items) {
      if (twins_[item] != twins_[chosen] || !is_supported(item)) continue;
      set(item, {bounds_[item].rest, bounds_[item].rest + items_[item].alignment});
    }
  }
  dead_end = {state, capacity_};
  return Outcome::kImpossible;
}

// Also lists the candidates: the items that nothing unplaced could lie beneath.
Index ValleySearch::choose_section(const Group& group) {
  level_until_[group.stop - 1] = group.stop;
  for (Index section = group.stop - 1; section > group.start; --section) {
    level_until_[section - 1] =
        floors_[section - 1] == floors_[section] ? level_until_[section] : section;
  }
  std::fill(&options_[group.start], &options_[group.stop] + 1, 0);
  candidates_.clear();
  for (const Index item : group.items) {
    const auto pieces = problem_.pieces_of(item);
    const auto is_on_floor = [&](const Piece& piece) {
      return floors_[piece.start] == bounds_[item].low && level_until_[piece.start] >= piece.stop;
    };
    if (!is_supported(item) || !std::all_of(pieces.begin(), pieces.end(), is_on_floor)) continue;
    candidates_.push_back(item);
    for (const Piece& piece : pieces) {
      ++options_[piece.start];
      --options_[piece.stop];
    }
  }
  std::pair best(true, HUGE_VAL);
  Index chosen = group.start;
  int options = 0;
  for (Index start = group.start; start < group.stop; start = level_until_[start]) {
    const Index stop = level_until_[start];
    const int64_t floor = floors_[start];
    const bool is_valley = (start == group.start || floors_[start - 1] > floor) &&
                           (stop == group.stop || floors_[stop] > floor);
    for (Index section = start; section < stop; ++section) {
      options += options_[section];
      if (options == 0) continue;
      const bool may_stay_empty = floor + to_place_[section] < capacity_;
      const std::pair score(!is_valley, (options + (may_stay_empty ? 1 : 0)) / blame_[section]);
      if (score >= best) continue;
      best = score;
      chosen = section;
    }
  }
  return chosen;
}

// Prefers items that keep the outline simple: against a wall, or level with its top.
[[gnu::noinline]] Index ValleySearch::choose_item(const Group& group) {
  const Index section = choose_section(group);
  const auto merit = [&](Index index) {
    const Item& item = items_[index];
    const int64_t low = bounds_[index].low;
    double sum = preferences_[index];
    for (const int64_t wall : {item.start == group.start ? INT64_MAX : floors_[item.start - 1],
                               item.stop == group.stop ? INT64_MAX : floors_[item.stop]}) {
      sum += (wall > low ? 1 : 0) + (wall == low + item.bytes ? 1 : 0);
    }
    return std::tuple(item.start <= section && section < item.stop, item.is_pinned(), sum);
  };
  return *std::max_element(candidates_.begin(), candidates_.end(),
                           [&](Index a, Index b) { return merit(a) < merit(b); });
}

void ValleySearch::draw_preferences() {
  const auto uniform = [&] { return static_cast<double>(random_() >> 11) * 0x1p-53; };
  const double for_length = uniform();
  const double for_size = uniform();
  for (Index index = 0; index < items_.size(); ++index) {
    const Item& item = items_[index];
    if (item.piece_count == 0) continue;
    preferences_[index] =
        for_length * std::log(item.length()) + for_size * std::log(item.bytes) + uniform();
  }
  for (double& blame : blame_) blame = (blame + 1) / 2;
  budget_.spend(40 * std::ssize(items_));
}

Outcome ValleySearch::fit(int64_t capacity, int64_t work) {
  constexpr int64_t kFailuresPerRestart = 100;
  capacity_ = capacity;
  work_limit_ = budget_.spent() + work;
  Order all;
  for (Index index = 0; index < items_.size(); ++index) {
    if (items_[index].piece_count != 0) all.push_back(index);
  }
  Outcome outcome = Outcome::kUnknown;
  for (uint64_t restarts = 1; outcome == Outcome::kUnknown && !budget_.is_past(work_limit_);
       ++restarts) {
    restart_at_ = failures_ + kFailuresPerRestart * luby(restarts);
    draw_preferences();
    outcome = solve_parts(all);
    undo_to(0);
  }
  return outcome;
}

}  // namespace tenon::pool_planner::packer
