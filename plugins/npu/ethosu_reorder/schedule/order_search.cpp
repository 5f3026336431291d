// Dynamic programming over prefixes of the order. Two prefixes that have issued the same jobs hold
// the same memory, so the one that is nowhere later stands for both. Sweeps look ever further ahead
// for the next copy; one that drops no prefix for want of budget proves its result optimal.
#include <bit>
#include <cmath>
#include <limits>
#include <tenon/call.hpp>
#include <tuple>

#include "ethosu_reorder/schedule/freedom.hpp"
#include "ethosu_reorder/schedule/memory.hpp"
#include "ethosu_reorder/schedule/search.hpp"
#include "ethosu_reorder/schedule/timing.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
constexpr int kWidestWindow = 32;
constexpr double kPrefixesPerSweep = 1.5e6;
constexpr size_t kOrdersPacked = 64;

struct Prefix {
  Clock clock;
  int slot = 0;        // the next fixed job
  int first = 0;       // the first copy that is not issued
  uint32_t ahead = 0;  // bit i: copy `first + i` is issued
  int parent = -1;     // in the previous layer
  int job = -1;
  int64_t early_bytes = 0;  // of buffers that are filled, and that no fixed job has touched yet
  int64_t area = 0;         // early bytes summed over slots: the less, the easier to pack
  int64_t bound = 0;
  int64_t slack_rank = 0;  // breaks ties between bounds

  [[nodiscard]] bool has_issued(int copy) const {
    return copy < first || (copy - first < kWidestWindow && (ahead >> (copy - first) & 1) != 0);
  }
  [[nodiscard]] auto key() const {
    return std::tuple(slot, first, ahead, clock.job(kCopies, 0), clock.job(kCopies, 1));
  }
  [[nodiscard]] bool is_nowhere_later_than(const Prefix& rival) const {
    for (const Queue queue : {kCopies, kKernels}) {
      for (int age = 0; age <= kDeepestQueue; ++age) {
        if (clock.finish(queue, age) > rival.clock.finish(queue, age)) return false;
      }
    }
    return true;
  }
};

struct Sweep {
  int window = 1;  // the next copy is one of this many
  size_t width = 1;
  bool merges = true;  // without merging, equally fast orders all survive, for the packer to try
  int64_t cutoff = kNever;
};

struct SweepResult {
  std::vector<Order> orders;  // faster than the cutoff; the fastest first
  int64_t dropped = kNever;   // the lowest bound of what the budget left unexplored
  int64_t fastest = kNever;
};

class OrderSpace {
 public:
  // `limit` bounds the bytes that are alive at once.
  OrderSpace(const Program& program, int64_t limit)
      : program_(program), freedom_(program), apart_(program.storages.size()), limit_(limit) {
    measure_memory();
    measure_time();
  }

  [[nodiscard]] bool can_fit() const { return highest_load_[0] <= limit_; }
  [[nodiscard]] int64_t bound() const { return cycles_bound(program_, freedom_); }
  [[nodiscard]] int copies() const { return static_cast<int>(freedom_.copies.size()); }

  [[nodiscard]] SweepResult sweep(const Sweep& settings) const {
    SweepResult result;
    std::vector<Prefix> layer(1);
    std::vector<std::vector<std::pair<int, int>>> trail;  // parent and job
    for (size_t length = 0; length < program_.jobs.size() && !layer.empty(); ++length) {
      std::vector<Prefix> next;
      for (int parent = 0; parent < std::ssize(layer); ++parent) {
        extend(layer[parent], parent, settings, next, result.dropped);
      }
      layer = settings.merges ? undominated(next) : std::move(next);
      if (layer.size() > settings.width) {
        std::sort(layer.begin(), layer.end(), [](const Prefix& a, const Prefix& b) {
          return std::tie(a.bound, a.slack_rank, a.area, a.parent, a.job) <
                 std::tie(b.bound, b.slack_rank, b.area, b.parent, b.job);
        });
        result.dropped = std::min(result.dropped, layer[settings.width].bound);
        layer.resize(settings.width);
      }
      auto& links = trail.emplace_back();
      for (const Prefix& prefix : layer) links.emplace_back(prefix.parent, prefix.job);
    }
    // The bound of a whole order is its time.
    std::vector<std::tuple<int64_t, int64_t, int>> ends;
    ends.reserve(layer.size());
    for (const Prefix& prefix : layer) ends.emplace_back(prefix.bound, prefix.area, ends.size());
    std::sort(ends.begin(), ends.end());
    for (auto [cycles, area, index] : ends) {
      if (result.orders.size() == kOrdersPacked) {
        result.dropped = std::min(result.dropped, cycles);
        break;
      }
      result.fastest = std::min(result.fastest, cycles);
      Order& order = result.orders.emplace_back(trail.size());
      for (size_t position = trail.size(); position-- > 0;) {
        std::tie(index, order[position]) = trail[position][index];
      }
    }
    return result;
  }

 private:
  void measure_memory() {
    const Spans fixed_lives = lifetimes_of(program_, freedom_.fixed);
    const Spans lives = lifetimes_of(program_, written_order(program_));
    load_ = live_bytes(program_, freedom_.fixed);
    load_.push_back(0);
    highest_load_ = load_;
    for (size_t slot = load_.size() - 1; slot-- > 0;) {
      highest_load_[slot] = std::max(load_[slot], highest_load_[slot + 1]);
    }
    first_used_at_.resize(load_.size());
    for (MovableCopy& copy : freedom_.copies) {
      const bool opens = lives[copy.target].begin == copy.job;
      const int64_t bytes = opens ? program_.planned_bytes(copy.target) : 0;
      const int first_use = static_cast<int>(fixed_lives[copy.target].begin);
      first_used_at_[first_use].push_back(static_cast<int>(opened_.size()));
      opened_.emplace_back(bytes, first_use);
      for (int slot = first_use; slot > copy.earliest; --slot) {
        if (load_[slot - 1] + bytes > limit_) copy.earliest = slot;
      }
    }
  }

  void measure_time() {
    remaining_ = remaining_cycles(program_, freedom_);
    copying_.assign(1, 0);
    int consumer = 0;
    for (const MovableCopy& copy : freedom_.copies) {
      consumer = std::max(consumer, copy.consumer);
      copying_.push_back(copying_.back() + program_.jobs[copy.job].cycles);
      through_.push_back(copying_.back() + remaining_[consumer]);
    }
    worst_through_ = through_;
    worst_through_.push_back(copying_.back());
    lowest_earliest_.assign(copies() + 1, std::numeric_limits<int>::max());
    for (int copy = copies(); copy-- > 0;) {
      worst_through_[copy] = std::max(worst_through_[copy], worst_through_[copy + 1]);
      lowest_earliest_[copy] = std::min(freedom_.copies[copy].earliest, lowest_earliest_[copy + 1]);
    }
  }

  // The kernels must all run; so must the copies, at best in order and back to back.
  void rate(Prefix& prefix) const {
    int64_t issued = copying_[prefix.first];
    int64_t copying = 0;
    const int ahead = std::bit_width(prefix.ahead);
    for (int copy = prefix.first; copy < prefix.first + ahead; ++copy) {
      if (prefix.has_issued(copy)) {
        issued += copying_[copy + 1] - copying_[copy];
      } else {
        copying = std::max(copying, through_[copy] - issued);
      }
    }
    copying = std::max(copying, worst_through_[prefix.first + ahead] - issued);
    const int64_t by_copies = std::llround(prefix.clock.finish(kCopies)) + copying;
    const int64_t by_kernels =
        std::llround(prefix.clock.finish(kKernels)) + remaining_[prefix.slot];
    prefix.bound = std::max(by_copies, by_kernels);
    prefix.slack_rank = by_copies + by_kernels;
  }

  [[nodiscard]] int64_t first_used_bytes(const Prefix& prefix, int slot) const {
    int64_t bytes = 0;
    for (const int copy : first_used_at_[slot]) {
      bytes += prefix.has_issued(copy) ? opened_[copy].first : 0;
    }
    return bytes;
  }

  [[nodiscard]] bool can_issue(const Prefix& prefix, int index) const {
    const MovableCopy& copy = freedom_.copies[index];
    if (prefix.has_issued(index) || copy.earliest > prefix.slot) return false;
    for (const int earlier : copy.after) {
      if (!prefix.has_issued(earlier)) return false;
    }
    const auto [bytes, first_use] = opened_[index];
    int64_t early = prefix.early_bytes + bytes;
    for (int slot = prefix.slot; slot < first_use && highest_load_[slot] + early > limit_; ++slot) {
      early -= first_used_bytes(prefix, slot);
      if (load_[slot] + early > limit_) return false;
    }
    return true;
  }

  void extend(const Prefix& prefix, int parent, const Sweep& settings, std::vector<Prefix>& next,
              int64_t& dropped) const {
    const auto add = [&](Prefix& child, int job) {
      child.parent = parent;
      child.job = job;
      child.clock.issue(program_, apart_, job);
      rate(child);
      if (child.bound < settings.cutoff) next.push_back(child);
    };
    const bool is_copy_due =
        prefix.first < copies() && freedom_.copies[prefix.first].latest <= prefix.slot;
    if (!is_copy_due && prefix.slot < std::ssize(freedom_.fixed)) {
      Prefix child = prefix;
      child.early_bytes -= first_used_bytes(prefix, child.slot++);
      child.area += child.early_bytes;
      add(child, freedom_.fixed[prefix.slot]);
    }
    const int end = std::min(copies(), prefix.first + settings.window);
    if (lowest_earliest_[end] <= prefix.slot) dropped = std::min(dropped, prefix.bound);
    for (int copy = prefix.first; copy < end; ++copy) {
      if (!can_issue(prefix, copy)) continue;
      Prefix child = prefix;
      child.early_bytes += opened_[copy].first;
      child.ahead |= uint32_t{1} << (copy - prefix.first);
      for (; (child.ahead & 1) != 0; child.ahead >>= 1) ++child.first;
      add(child, freedom_.copies[copy].job);
    }
  }

  static std::vector<Prefix> undominated(const std::vector<Prefix>& prefixes) {
    std::vector<std::tuple<decltype(Prefix().key()), int64_t, double, int64_t, size_t>> sorted;
    sorted.reserve(prefixes.size());
    for (const Prefix& each : prefixes) {
      sorted.emplace_back(each.key(), each.slack_rank, each.clock.now, each.area, sorted.size());
    }
    std::sort(sorted.begin(), sorted.end());
    std::vector<Prefix> kept;
    ptrdiff_t group = 0;
    for (const auto& entry : sorted) {
      const Prefix& prefix = prefixes[std::get<4>(entry)];
      if (!kept.empty() && kept.back().key() != std::get<0>(entry)) group = std::ssize(kept);
      if (std::none_of(kept.begin() + group, kept.end(),
                       [&](const Prefix& rival) { return rival.is_nowhere_later_than(prefix); })) {
        kept.push_back(prefix);
      }
    }
    return kept;
  }

  const Program& program_;
  Freedom freedom_;
  Addresses apart_;  // each storage has a space of its own, so any addresses will do
  int64_t limit_;
  // By slot. The load is what is alive if every copy comes last; the highest is from there on.
  std::vector<int64_t> load_, highest_load_, remaining_;
  std::vector<std::vector<int>> first_used_at_;
  // By copy: the bytes that it brings to life, and the slot from which the load includes them.
  std::vector<std::pair<int64_t, int>> opened_;
  // By copy: the cycles of those before it; the time if they and it run back to back from 0.
  std::vector<int64_t> copying_, through_, worst_through_;
  std::vector<int> lowest_earliest_;
};

class OrderSearch {
 public:
  OrderSearch(const Program& program, int64_t limit, double effort)
      : program_(program), limit_(limit), effort_(effort) {}

  void seed(const Schedule& schedule) {
    const int64_t cycles = cycles_of(program_, schedule);
    if (cycles >= best_cycles_ || height_of(program_, schedule) > limit_) return;
    result_.best = schedule;
    best_cycles_ = cycles;
  }

  SearchResult run() {
    const OrderSpace space(program_, limit_);
    if (!space.can_fit()) return {};
    result_.bound = space.bound();
    const SweepResult found = widen(space, result_.bound);
    if (!pack_any(found, 1)) {
      // Few enough bytes are alive, but they do not pack: try its equals, then leave some room.
      const bool is_short = program_.jobs.size() <= kOrdersPacked;
      if (is_short) try_all_orders(space);
      for (int64_t room = std::max(program_.alignment, limit_ / 64);
           room < limit_ && result_.bound < best_cycles_; room *= 2) {
        // Where the fixed jobs alone take more than this, no copy comes early.
        const OrderSpace roomier(program_, limit_ - room);
        if (pack_any(roomier.sweep(sweep_of(is_short ? 4 : 1)), 1)) break;
      }
    }
    result_.bound = std::min(result_.bound, best_cycles_);
    return result_;
  }

 private:
  [[nodiscard]] Sweep sweep_of(int window) const {
    const double prefixes = kPrefixesPerSweep * effort_ / (window + 1);
    const auto jobs = static_cast<double>(program_.jobs.size());
    // A long program is not solved exactly in any case, and gains little from a wide beam.
    const double width = prefixes / jobs / std::max(1.0, jobs / 200);
    return {window, static_cast<size_t>(std::max(width, 8.0)), true, best_cycles_};
  }

  SweepResult widen(const OrderSpace& space, int64_t& bound) const {
    SweepResult best;
    best.fastest = best_cycles_;
    for (const int window : {1, 2, 4, 8, kWidestWindow}) {
      if (bound >= best.fastest || !keep_going(static_cast<double>(window) / kWidestWindow)) break;
      Sweep settings = sweep_of(std::min(window, space.copies()));
      settings.cutoff = best.fastest;
      SweepResult found = space.sweep(settings);
      bound = std::max(bound, std::min({found.dropped, found.fastest, best.fastest}));
      if (!found.orders.empty()) best = std::move(found);
      if (window >= space.copies()) break;
    }
    return best;
  }

  void try_all_orders(const OrderSpace& space) {
    Sweep settings = sweep_of(std::min(kWidestWindow, space.copies()));
    settings.merges = false;
    const SweepResult found = space.sweep(settings);
    unpacked_ = kNever;
    pack_any(found, kOrdersPacked);
    result_.bound = std::max(result_.bound, std::min({found.dropped, unpacked_, best_cycles_}));
  }

  // False if there were orders, and none of the first few packs.
  bool pack_any(const SweepResult& found, size_t tries) {
    for (size_t index = 0; index < std::min(tries, found.orders.size()); ++index) {
      const packing::Packing packing = pack_order(program_, found.orders[index], limit_);
      const Schedule schedule{found.orders[index], packing.offsets};
      seed(schedule);
      if (packing.height <= limit_) return true;
      if (packing.lower_bound <= limit_)
        unpacked_ = std::min(unpacked_, cycles_of(program_, schedule));
    }
    return found.orders.empty();
  }

  const Program& program_;
  int64_t limit_;
  double effort_;
  SearchResult result_;
  int64_t best_cycles_ = kNever;
  int64_t unpacked_ = kNever;  // the fastest order that the packer neither fitted nor ruled out
};

}  // namespace

SearchResult search_orders(const Program& program, const std::vector<Schedule>& seeds,
                           int64_t limit, double effort) {
  OrderSearch search(program, limit, effort);
  for (const Schedule& seed : seeds) search.seed(seed);
  return search.run();
}

}  // namespace tenon::ethosu_reorder
