#include "signals.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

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

CancelOnInterrupt::CancelOnInterrupt(const host::Context& context) {
  interruptible = &context;
  handle(SIGINT, [](int) { interruptible->cancel(); }, static_cast<int>(SA_RESETHAND | SA_RESTART));
}

CancelOnInterrupt::~CancelOnInterrupt() { handle(SIGINT, SIG_DFL, 0); }

}  // namespace tenon::cli
