#include "ethosu_reorder/schedule/timing.hpp"

#include <cmath>

namespace tenon::ethosu_reorder {
namespace {

bool must_wait(const Program& program, const Addresses& addresses, int job, int earlier) {
  return (program.is_tight && program.jobs[job].queue == kCopies) ||
         collide(program, addresses, program.jobs[job], program.jobs[earlier]);
}

// Whole cycles, forgiving the rounding of shared-port arithmetic.
int64_t whole(double time) { return static_cast<int64_t>(std::floor(time + 1e-6)); }

}  // namespace

int Clock::step(const Program& program) {
  Queue ending = counts_[kCopies] != 0 ? kCopies : kKernels;
  double elapsed = queues_[ending][0].left;
  if (counts_[kCopies] != 0 && counts_[kKernels] != 0) {
    std::array<double, 2> rates{1, 1};
    const Job& kernel = program.jobs[queues_[kKernels][0].job];
    if (kernel.port_cycles != 0 && program.jobs[queues_[kCopies][0].job].port_cycles != 0) {
      const double demand = static_cast<double>(kernel.port_cycles) / kernel.cycles;
      const double share = std::min(demand, 0.5);
      rates = {1 - share, share / demand};
    }
    const double copy_ends = queues_[kCopies][0].left / rates[kCopies];
    const double kernel_ends = queues_[kKernels][0].left / rates[kKernels];
    ending = copy_ends <= kernel_ends ? kCopies : kKernels;
    elapsed = std::min(copy_ends, kernel_ends);
    double& left = queues_[other(ending)][0].left;
    left = std::max(0.0, left - elapsed * rates[other(ending)]);
  }
  now += elapsed;
  const int ended = queues_[ending][0].job;
  queues_[ending] = {queues_[ending][1], Unfinished()};
  --counts_[ending];
  return ended;
}

void Clock::push(const Program& program, int job) {
  const Queue queue = program.jobs[job].queue;
  queues_[queue][counts_[queue]++] = {job, static_cast<double>(program.jobs[job].cycles)};
}

void Clock::issue(const Program& program, const Addresses& addresses, int job) {
  const Queue own = program.jobs[job].queue;
  const Queue rival = other(own);
  for (int age = 0; age < counts_[rival]; ++age) {
    if (!must_wait(program, addresses, job, this->job(rival, age))) continue;
    while (counts_[rival] > age) step(program);
  }
  while (counts_[own] >= program.depth(own)) step(program);
  push(program, job);
}

void Clock::drain(const Program& program) {
  while (counts_[kCopies] + counts_[kKernels] != 0) step(program);
}

std::vector<Waits> derive_waits(const Program& program, const Schedule& schedule) {
  std::vector<Waits> waits;
  std::array<std::vector<int>, 2> unfinished;  // newest first
  for (const int job : schedule.order) {
    const Queue own = program.jobs[job].queue;
    std::vector<int>& rivals = unfinished[other(own)];
    Waits& wait = waits.emplace_back();
    for (int age = 0; age < std::ssize(rivals); ++age) {
      if (!must_wait(program, schedule.addresses, job, rivals[age])) continue;
      wait[other(own)] = age;
      rivals.resize(age);
    }
    unfinished[own].insert(unfinished[own].begin(), job);
    if (std::ssize(unfinished[own]) > program.depth(own)) unfinished[own].pop_back();
  }
  return waits;
}

Timeline simulate(const Program& program, const Order& order, const std::vector<Waits>& waits) {
  Clock clock;
  std::vector<Event> by_job(program.jobs.size());
  int last_ended = -1;
  const auto wait = [&](Queue queue, int allowed) {
    while (clock.count(queue) > allowed) {
      last_ended = clock.step(program);
      by_job[last_ended].stop = whole(clock.now);
    }
  };
  for (size_t position = 0; position < order.size(); ++position) {
    const int job = order[position];
    for (const Queue queue : {kCopies, kKernels}) {
      if (waits[position][queue]) wait(queue, *waits[position][queue]);
    }
    wait(program.jobs[job].queue, program.depth(program.jobs[job].queue) - 1);
    by_job[job] = {.job = job, .start = whole(clock.now), .waited_for = last_ended};
    clock.push(program, job);
  }
  wait(kCopies, 0);
  wait(kKernels, 0);

  Timeline timeline{{}, whole(clock.now)};
  std::array<int64_t, 2> idle_since{};
  for (const int job : order) {
    Event& event = timeline.events.emplace_back(by_job[job]);
    int64_t& idle = idle_since[program.jobs[job].queue];
    event.start = std::max(event.start, idle);
    event.stall = event.start - idle;
    if (event.stall == 0) event.waited_for = -1;
    idle = event.stop;
  }
  return timeline;
}

}  // namespace tenon::ethosu_reorder
