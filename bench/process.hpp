// A child process whose standard input and output are ours to write and read.
#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

class Process {
 public:
  explicit Process(std::vector<std::string> command) : name_(command.front()) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail("cannot be connected");
    channel_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const int error =
        posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0) return;
    close(channel_);
    fail("cannot be started");
  }

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { reap(); }

  void write_line(const std::string& text) const {
    const std::string line = text + '\n';
    if (send(channel_, line.data(), line.size(), MSG_NOSIGNAL) < 0) fail("has stopped");
  }

  [[nodiscard]] std::string read_line() const {
    std::string line;
    for (char next = 0; read(channel_, &next, 1) == 1; line += next) {
      if (next == '\n') return line;
    }
    fail("has stopped");
  }

  // Waits for its end, and throws unless it succeeded.
  void finish() {
    if (reap() != 0) fail("failed");
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    throw std::runtime_error(name_ + " " + what);
  }

  int reap() {
    if (id_ == 0) return 0;
    shutdown(channel_, SHUT_WR);
    char ignored[256];
    while (read(channel_, ignored, sizeof ignored) > 0) {
    }
    close(channel_);
    int status = 0;
    waitpid(id_, &status, 0);
    id_ = 0;
    return status;
  }

  std::string name_;
  pid_t id_ = 0;
  int channel_ = -1;
};

}  // namespace bench
