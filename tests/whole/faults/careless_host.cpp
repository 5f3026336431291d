// A host that closes all descriptors between two programs, as a daemon does, and then has their
// numbers for files of its own. It prints each program's result.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <tenon/host.hpp>

namespace {

constexpr int kFirst = 3;
constexpr int kLast = 40;

void print_result(tenon::host::Instance& instance) {
  int32_t result = 0;
  int64_t extent = 1;
  instance.bind({}, {{"", {&result, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &extent, nullptr, 0}}});
  instance.run();
  std::printf("%d ", result);
}

void close_all() {
  for (int descriptor = kFirst; descriptor <= kLast; ++descriptor) close(descriptor);
}

void run_both(const char* first_path, const char* second_path) {
  const tenon::host::Context context;
  close_all();
  auto first = context.compile({.input = first_path}).instantiate();
  close_all();
  auto second = context.compile({.input = second_path}).instantiate();
  print_result(first);
  print_result(second);
  close_all();
  for (int descriptor = kFirst; descriptor <= kLast; ++descriptor) dup2(STDOUT_FILENO, descriptor);
}

}  // namespace

int main(int /*count*/, char** words) try {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  run_both(words[1], words[2]);
  for (int descriptor = kFirst; descriptor <= kLast; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) std::printf("lost descriptor %d ", descriptor);
  }
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, SIG_DFL) != SIG_DFL || sigismember(&blocked, signal) != 0)
      std::printf("lost signal %d ", signal);
  }
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
