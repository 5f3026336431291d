#include "interpreter/block.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::interpreter {

using gpu::kWarpSize;

namespace {

Triple indices_of(int64_t number, Triple extents) {
  return {number % extents[0], number / extents[0] % extents[1], number / extents[0] / extents[1]};
}

}  // namespace

ThreadBlock::ThreadBlock(const Thread& host, uint32_t number, Triple grid, Triple extents,
                         const std::array<Slot, 6>& index_slots)
    : memory_(host.memory), number_(number), grid_(grid), extents_(extents) {
  const Triple position = indices_of(number, grid);
  const int64_t count = extents[0] * extents[1] * extents[2];
  members_.reserve(count);
  for (int64_t member = 0; member < count; ++member) {
    Thread& thread = members_.emplace_back(memory_).thread;
    thread.enter(*host.frames.back().routine, 0);
    std::copy_n(host.cells, host.frames.back().cells.size(), thread.cells);
    thread.next = host.next;
    thread.block = this;
    for (size_t axis = 0; axis < 3; ++axis) {
      thread.integer(index_slots[axis]) = position[axis];
      thread.integer(index_slots[axis + 3]) = indices_of(member, extents)[axis];
    }
  }
}

ThreadBlock::~ThreadBlock() {
  for (const auto& [owner, pointer] : storage_) memory_.release(pointer);
}

void ThreadBlock::run(GlobalBytes& global) {
  global.enter(*this);
  do {
    for (running_ = 0; running_ < members_.size(); ++running_) {
      Member& member = members_[running_];
      if (member.state != State::kReady) continue;
      member.state = State::kEnded;  // unless it pauses
      member.thread.code = member.thread.frames.back().routine->code.data();
      try {
        member.thread.run();
        global.settle();
        settle_repeats();
      } catch (const Error& error) {
        if (has_race) throw;
        if (!first_error) first_error.emplace(error.where(), error.what());
      }
    }
  } while (release_warps() || release_barrier());
}

void ThreadBlock::pause(State state) {
  Member& member = members_[running_];
  member.state = state;
  member.waits_at = &member.thread.code[member.thread.next - 1];
  member.thread.code = nullptr;
}

void ThreadBlock::use_banks(Pointer start, int64_t bytes, int piece) {
  const std::optional<int64_t> offset = memory_.shared_offset(start);
  if (offset >= 0)
    banks_.note({members_[running_].thread.next, piece}, running_, offset.value_or(0), bytes);
}

void ThreadBlock::wait_for_block() { pause(State::kAtBarrier); }

void ThreadBlock::wait_for_warp(uint32_t mask, const Completion& complete) {
  if (mask != 0 && (mask >> lane() & 1) == 0) {
    throw Error(fmt::format("{} is not in its own mask, {:#x}", describe(now()), mask));
  }
  members_[running_].mask = mask;
  members_[running_].complete = &complete;
  pause(State::kAtWarp);
}

void ThreadBlock::order_warp() { ++members_[running_].warp_phase; }

bool ThreadBlock::release_warps() {
  bool is_any = false;
  for (size_t member = 0; member < members_.size(); ++member) {
    if (members_[member].state == State::kAtWarp) is_any = release_group(member) || is_any;
  }
  return is_any;
}

bool ThreadBlock::release_group(size_t member) {
  const Member& leader = members_[member];
  const size_t first = member - member % kWarpSize;
  Warp warp{};
  for (size_t lane = 0; lane < warp.size() && first + lane < members_.size(); ++lane) {
    const Member& other = members_[first + lane];
    const bool is_here = other.state == State::kAtWarp && other.waits_at == leader.waits_at;
    const bool is_named = (leader.mask >> lane & 1) != 0;
    if (is_named && !is_here) return false;
    if (is_here && (is_named || leader.mask == 0)) warp[lane] = &other.thread;
  }
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if (warp[lane] == nullptr) continue;
    running_ = first + lane;
    (*leader.complete)(members_[running_].thread, warp);
    members_[running_].state = State::kReady;
  }
  return true;
}

bool ThreadBlock::release_barrier() {
  if (first_error) throw PlacedError(first_error->where(), first_error->what());
  banks_.settle(memory_.shared_passes, memory_.bank_conflicts);
  const auto waiting = std::find_if(members_.begin(), members_.end(),
                                    [](const Member& each) { return each.state != State::kEnded; });
  for (size_t other = 0; waiting != members_.end() && other < members_.size(); ++other) {
    const Member& each = members_[other];
    if (each.state != State::kEnded && each.waits_at == waiting->waits_at) continue;
    throw PlacedError(
        waiting->waits_at->location,
        fmt::format("divergent {}: {}, but {}",
                    waiting->state == State::kAtBarrier ? "barrier" : "warp operation",
                    whereabouts(waiting - members_.begin()), whereabouts(other)));
  }
  if (waiting == members_.end()) return false;
  for (Member& member : members_) member.state = State::kReady;
  ++phase_;
  return true;
}

Touch ThreadBlock::now() const {
  const Member& member = members_[running_];
  return {static_cast<int32_t>(running_), phase_, member.warp_phase, number_,
          member.thread.code[member.thread.next - 1].location};
}

std::string ThreadBlock::describe(const Touch& touch) const {
  const auto [x, y, z] = indices_of(touch.thread, extents_);
  const Triple block = indices_of(touch.block, grid_);
  const std::string thread = fmt::format("thread ({}, {}, {}) of block ({}, {}, {})", x, y, z,
                                         block[0], block[1], block[2]);
  return touch.where.line == 0 ? thread : fmt::format("{} at line {}", thread, touch.where.line);
}

std::string ThreadBlock::whereabouts(size_t member) const {
  const std::string thread = describe({.thread = static_cast<int32_t>(member), .block = number_});
  if (members_[member].state == State::kEnded) return thread + " has ended";
  return fmt::format("{} waits at line {}", thread, members_[member].waits_at->location.line);
}

int ThreadBlock::lane() const { return static_cast<int>(running_ % kWarpSize); }

Pointer ThreadBlock::shared_storage(Node owner, int64_t bytes) {
  constexpr int64_t kLargest = int64_t{1} << 22;
  if (const auto known = storage_.find(owner); known != storage_.end()) return known->second;
  if (bytes > kLargest) {
    throw Error(fmt::format("'{}' needs {} bytes of shared memory, far more than a GPU has",
                            label_of(owner), bytes));
  }
  return storage_[owner] =
             memory_.allocate_watched(owner, bytes, watchers_.emplace_back(*this, owner, bytes));
}

int64_t ThreadBlock::peak_live_bytes() const {
  std::vector<int64_t> phases{0};
  for (const SharedBytes& watcher : watchers_) watcher.add_live_bytes(phases);
  return *std::max_element(phases.begin(), phases.end());
}

// A copy may land at any time until its wait, so it counts as a write at both ends.
void ThreadBlock::start_copy(Pointer to, std::vector<char> bytes) {
  memory_.write(to, std::ssize(bytes));
  use_banks(to, std::ssize(bytes));
  memory_.set_pending(to, std::ssize(bytes), true);
  members_[running_].copies.push_back({to, std::move(bytes), members_[running_].groups});
}

void ThreadBlock::commit_copies() { ++members_[running_].groups; }

void ThreadBlock::finish_copies(int64_t groups_left) {
  Member& member = members_[running_];
  for (; !member.copies.empty() && member.copies.front().group < member.groups - groups_left;
       member.copies.pop_front()) {
    const Copy& copy = member.copies.front();
    memory_.set_pending(copy.to, std::ssize(copy.bytes), false);
    std::copy(copy.bytes.begin(), copy.bytes.end(), memory_.write(copy.to, std::ssize(copy.bytes)));
  }
}

}  // namespace tenon::interpreter
