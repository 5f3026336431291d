// A DRAFT: this header makes no promise, and may change in any release.
//
// Cleaning up before Ctrl-C ends the process, with no signal handler.
#pragma once

#include <algorithm>
#include <array>
#include <csignal>

namespace tenon {

inline constexpr std::array kInterrupts{SIGINT, SIGTERM, SIGHUP};

// While it lives, this thread holds back the interrupts that are meant to end the process: those
// with the default action, or with a handler for one time only. One that came meanwhile takes
// effect when this ends. A signal that the host ignores, blocks or keeps a handler for is left
// alone.
class HeldInterrupts {
 public:
  HeldInterrupts() {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    sigemptyset(&held_);
    for (const int signal : kInterrupts) {
      if (sigismember(&blocked, signal) == 0 && ends_process(signal)) sigaddset(&held_, signal);
    }
    pthread_sigmask(SIG_BLOCK, &held_, nullptr);
  }
  HeldInterrupts(const HeldInterrupts&) = delete;
  HeldInterrupts& operator=(const HeldInterrupts&) = delete;
  ~HeldInterrupts() { pthread_sigmask(SIG_UNBLOCK, &held_, nullptr); }

  // Long work asks this, and gives up.
  [[nodiscard]] bool has_come() const {
    sigset_t pending;
    sigpending(&pending);
    return std::any_of(kInterrupts.begin(), kInterrupts.end(), [&](int signal) {
      return sigismember(&held_, signal) == 1 && sigismember(&pending, signal) == 1;
    });
  }

 private:
  static bool ends_process(int signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    const bool is_for_one_time = (action.sa_flags & SA_RESETHAND) != 0;
    return action.sa_handler == SIG_DFL || (action.sa_handler != SIG_IGN && is_for_one_time);
  }

  sigset_t held_{};
};

}  // namespace tenon
