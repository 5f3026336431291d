#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <tenon/call.hpp>

#include "support/files.hpp"

namespace tenon::support {
namespace {

int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

Ending wait_for(pid_t child, int64_t seconds) {
  constexpr int kPollMicroseconds = 2000;
  const int64_t start = milliseconds();
  bool is_killed = false;
  int status = 0;
  for (;;) {
    const pid_t ended = waitpid(child, &status, seconds > 0 && !is_killed ? WNOHANG : 0);
    if (ended > 0 || (ended < 0 && errno != EINTR)) break;
    if (ended < 0) continue;
    is_killed = (milliseconds() - start) / 1000 >= seconds && kill(child, SIGKILL) == 0;
    usleep(kPollMicroseconds);
  }
  if (is_killed) return Ending::kTimedOut;
  return WIFEXITED(status) && WEXITSTATUS(status) == 0 ? Ending::kSucceeded : Ending::kFailed;
}

}  // namespace

Words split(std::string_view text, char separator) {
  Words words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end != 0) words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

std::string find_program(const std::string& name) {
  const auto runs = [](const std::string& path) { return access(path.c_str(), X_OK) == 0; };
  if (name.find('/') != std::string::npos) return runs(name) ? name : "";
  const char* const folders = std::getenv("PATH");
  if (name.empty() || folders == nullptr) return {};
  for (const std::string& folder : split(folders, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); runs(path)) return path;
  }
  return {};
}

Ending run_program(Words command, const Launch& launch) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, launch.log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  if (!launch.folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, launch.folder.c_str());
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    const std::string what = fmt::format("cannot start {}", launch.what);
    errno = error;
    throw Error({}, system_message(what, command[0]));
  }
  return wait_for(child, launch.seconds);
}

}  // namespace tenon::support
