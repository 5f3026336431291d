// One block of GPU threads. Each runs until it must wait for others; then those that can go on do.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "interpreter/banks.hpp"
#include "interpreter/global_bytes.hpp"
#include "interpreter/machine.hpp"
#include "interpreter/shared_bytes.hpp"

namespace tenon::interpreter {

using Triple = std::array<int64_t, 3>;

class ThreadBlock : public Witness {
 public:
  // The threads go on from where `host` is, each with a copy of its frame.
  ThreadBlock(const Thread& host, uint32_t number, Triple grid, Triple extents,
              const std::array<Slot, 6>& index_slots);
  ThreadBlock(const ThreadBlock&) = delete;
  ThreadBlock& operator=(const ThreadBlock&) = delete;
  ~ThreadBlock() override;

  void run(GlobalBytes& global);

  // The most bytes of shared allocations that were live between two barriers.
  [[nodiscard]] int64_t peak_live_bytes() const;

  // All that follows acts for the thread that is running.
  [[nodiscard]] int lane() const;
  Pointer shared_storage(Node owner, int64_t bytes);
  void use_banks(Pointer start, int64_t bytes, int piece = 0);
  void wait_for_block();

  // Once the lanes in `mask` are all here, `complete` runs for each. It is given the warp's
  // threads, which are null where they take no part. A mask of 0 takes whichever lanes are here.
  using Warp = std::array<const Thread*, 32>;
  using Completion = std::function<void(Thread&, const Warp&)>;
  void wait_for_warp(uint32_t mask, const Completion& complete);
  void order_warp();

  void start_copy(Pointer to, std::vector<char> bytes);
  void commit_copies();
  void finish_copies(int64_t groups_left);

 private:
  enum class State : uint8_t { kReady, kAtBarrier, kAtWarp, kEnded };

  struct Copy {
    Pointer to;
    std::vector<char> bytes;
    int64_t group;
  };

  struct Member {
    explicit Member(Memory& memory) : thread(memory) {}

    Thread thread;
    State state = State::kReady;
    const Instruction* waits_at = nullptr;
    uint32_t mask = 0;
    const Completion* complete = nullptr;
    uint32_t warp_phase = 0;
    int64_t groups = 0;
    std::deque<Copy> copies;
  };

  [[nodiscard]] Touch now() const override;
  [[nodiscard]] std::string describe(const Touch& touch) const override;
  [[nodiscard]] std::string whereabouts(size_t member) const;
  void pause(State state);
  bool release_warps();
  bool release_group(size_t member);
  bool release_barrier();

  Memory& memory_;
  uint32_t number_;
  Triple grid_;
  Triple extents_;
  std::vector<Member> members_;
  size_t running_ = 0;
  uint32_t phase_ = 0;
  std::unordered_map<Node, Pointer> storage_;
  std::deque<SharedBytes> watchers_;
  Banks banks_;
};

}  // namespace tenon::interpreter
