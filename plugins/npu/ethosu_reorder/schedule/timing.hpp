// The timing model: one command processor feeds two first-in-first-out queues, and blocks on a full
// queue or a wait. A running kernel takes up to half of the port to slow memory from a running
// copy.
#pragma once

#include "ethosu_reorder/schedule/program.hpp"

namespace tenon::ethosu_reorder {

// The state of both queues at the moment when the processor reaches its next command.
class Clock {
 public:
  struct Unfinished {
    int job = -1;
    double left = 0;  // cycles, were it to run alone
    friend bool operator==(const Unfinished&, const Unfinished&) = default;
  };

  double now = 0;

  // Waits for whatever the job collides with, and for room, then queues it.
  void issue(const Program& program, const Addresses& addresses, int job);
  void drain(const Program& program);

  // Runs until the next job ends, and gives that job. One must be unfinished.
  int step(const Program& program);
  void push(const Program& program, int job);

  [[nodiscard]] int count(Queue queue) const { return counts_[queue]; }
  [[nodiscard]] bool has_queues_of(const Clock& rival) const { return queues_ == rival.queues_; }

  // Age 0 is the newest. These two ignore the sharing of the port, which only delays.
  [[nodiscard]] double finish(Queue queue, int age = 0) const {
    double time = now;
    for (int index = 0; index < counts_[queue] - age; ++index) time += queues_[queue][index].left;
    return time;
  }
  [[nodiscard]] int job(Queue queue, int age) const {
    return age < counts_[queue] ? queues_[queue][counts_[queue] - 1 - age].job : -1;
  }

 private:
  std::array<std::array<Unfinished, kDeepestQueue>, 2> queues_{};  // oldest first
  std::array<int, 2> counts_{};
};

// The waits that each position needs, whatever the jobs' real durations.
std::vector<Waits> derive_waits(const Program& program, const Schedule& schedule);

struct Event {
  int job = 0;
  int64_t start = 0;
  int64_t stop = 0;
  int64_t stall = 0;    // how long its queue stood idle before it
  int waited_for = -1;  // the job whose end released it, if it stalled
};

struct Timeline {
  std::vector<Event> events;  // by position
  int64_t cycles = 0;
};

Timeline simulate(const Program& program, const Order& order, const std::vector<Waits>& waits);

inline int64_t cycles_of(const Program& program, const Schedule& schedule) {
  return simulate(program, schedule.order, derive_waits(program, schedule)).cycles;
}

}  // namespace tenon::ethosu_reorder
