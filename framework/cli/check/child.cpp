#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

using Result = Verdict::Result;

// The result's letter comes last, after a zero byte, and so shows that the child got to its end.
[[noreturn]] void be_child(const std::function<std::string()>& work, int pipe) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(signal, SIG_DFL);
  const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  Verdict verdict;
  try {
    verdict.text = work();
  } catch (const NotChecked& reason) {
    verdict = {Result::kNotChecked, reason.what()};
  } catch (const std::exception& finding) {
    verdict = {Result::kFailed, finding.what()};
  } catch (...) {
    verdict = {Result::kFailed, "an exception crossed the ABI"};
  }
  verdict.text += {'\0', static_cast<char>(verdict.result)};
  for (std::string_view rest = verdict.text; !rest.empty();) {
    const ssize_t written = write(pipe, rest.data(), rest.size());
    if (written <= 0) break;
    rest.remove_prefix(written);
  }
  _exit(0);
}

// False if time ran out first, or an interrupt came.
bool read_all(int pipe, int seconds, const HeldInterrupts& held, std::string& text) {
  constexpr int kSliceMilliseconds = 20;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
  for (std::array<char, 1 << 14> chunk{};;) {
    pollfd waiting{pipe, POLLIN, 0};
    if (Clock::now() >= deadline || held.has_come()) return false;
    if (poll(&waiting, 1, kSliceMilliseconds) == 0) continue;
    const ssize_t count = read(pipe, chunk.data(), chunk.size());
    if (count <= 0) return true;
    text.append(chunk.data(), count);
  }
}

}  // namespace

Verdict in_child(const std::function<std::string()>& work, int seconds,
                 const HeldInterrupts& held) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw host::Failure(TENON_BAD_INPUT, "error: cannot start a child process");
  if (child == 0) be_child(work, ends[1]);
  setpgid(child, child);
  close(ends[1]);
  std::string text;
  const bool is_in_time = read_all(ends[0], seconds, held, text);
  close(ends[0]);
  kill(-child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (held.has_come()) throw host::Failure(TENON_BAD_INPUT, "error: interrupted");
  if (text.size() >= 2 && text[text.size() - 2] == '\0')
    return {static_cast<Result>(text.back()), text.substr(0, text.size() - 2)};
  if (!is_in_time) return {Result::kDied, fmt::format("it hung: no answer within {} s", seconds)};
  if (WIFSIGNALED(status))
    return {Result::kDied, fmt::format("it crashed: {}", strsignal(WTERMSIG(status)))};
  return {Result::kDied, fmt::format("it ended the process, with code {}", WEXITSTATUS(status))};
}

}  // namespace tenon::cli::check
