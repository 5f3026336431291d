#include "signals.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <tenon/draft/interrupts.hpp>

namespace tenon::cli {
namespace {

std::array<char, 512> crash_message;
const host::Context* interruptible = nullptr;

void handle(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

// One that was ignored at the start, as under nohup, stays so.
void handle_once(int signal, void (*handler)(int)) {
  struct sigaction current{};
  sigaction(signal, nullptr, &current);
  if (current.sa_handler != SIG_IGN)
    handle(signal, handler, static_cast<int>(SA_RESETHAND | SA_RESTART));
}

// The main thread gets the default action. Until it does, another signal must come this way too.
void pass_to_main_thread(int signal) {
  if (gettid() != getpid()) handle_once(signal, pass_to_main_thread);
  tgkill(getpid(), getpid(), signal);
}

void on_crash(int /*signal*/) {
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, crash_message.data(), std::strlen(crash_message.data()));
  _exit(TENON_FAULT);
}

bool handle_crashes() {
#ifndef __SANITIZE_ADDRESS__                     // which has more to say
  static std::array<char, 1 << 16> spare_stack;  // for when the stack is what overflowed
  const stack_t stack{spare_stack.data(), 0, spare_stack.size()};
  sigaltstack(&stack, nullptr);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    handle(signal, on_crash, SA_ONSTACK);
#else
  static_cast<void>(on_crash);
#endif
  return true;
}

}  // namespace

void blame_crashes_on(const std::string& culprit) {
  [[maybe_unused]] static const bool kIsHandled = handle_crashes();
  std::snprintf(crash_message.data(), crash_message.size(), "error: a crash in %s\n",
                culprit.c_str());
}

void send_interrupts_to_main_thread() {
  for (const int signal : kInterrupts) handle_once(signal, pass_to_main_thread);
}

CancelOnInterrupt::CancelOnInterrupt(const host::Context& context) {
  interruptible = &context;
  sigaction(SIGINT, nullptr, &outer_);
  handle_once(SIGINT, [](int) { interruptible->cancel(); });
}

CancelOnInterrupt::~CancelOnInterrupt() { sigaction(SIGINT, &outer_, nullptr); }

}  // namespace tenon::cli
