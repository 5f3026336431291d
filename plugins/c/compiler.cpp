#include "c/compiler.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "c/cache.hpp"
#include "support/c_printer.hpp"
#include "support/files.hpp"

namespace tenon::c {
namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, char separator) {
  Words words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end != 0) words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

std::string_view environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

// Empty if there is no such program.
std::string find_program(const std::string& name) {
  const auto runs = [](const std::string& path) { return access(path.c_str(), X_OK) == 0; };
  if (name.find('/') != std::string::npos) return runs(name) ? name : "";
  for (const std::string& folder : split(environment("PATH"), ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); runs(path)) return path;
  }
  return {};
}

// Like make, it takes words, as in "ccache gcc". No shell sees them.
Words compiler_command() {
  std::string chosen(option("compiler").text());
  if (chosen.empty()) chosen = environment("CC");
  Words words = find_program(chosen).empty() ? split(chosen, ' ') : Words{chosen};
  if (chosen.empty() || words.empty()) words = {"cc"};
  if (find_program(words[0]).empty()) {
    throw Error({}, fmt::format("there is no C compiler '{}': install one, name one in $CC or with "
                                "--set host.compiler=, or use an artifact from `tenon build "
                                "--precompile`",
                                words[0]));
  }
  return words;
}

// Changes when the compiler is upgraded, and costs no process.
std::string describe_compiler(const Words& command) {
  std::string text;
  for (const std::string& word : command) {
    struct stat status{};
    const std::string path = find_program(word);
    if (stat(path.c_str(), &status) != 0) continue;
    text += fmt::format("{} {} {}.{}\n", path, status.st_size, status.st_mtim.tv_sec,
                        status.st_mtim.tv_nsec);
  }
  return text;
}

// Whether it succeeded. All that it prints goes to the log.
bool run(Words command, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  errno = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  if (errno != 0) {
    const std::string message = support::system_message("cannot start the C compiler", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    throw Error({}, message);
  }
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

bool is_source(std::string_view name) { return name.ends_with(".c") || name.ends_with(".h"); }

std::string compile(Node artifact, Words command, const Words& flags) {
  constexpr size_t kLongestLog = 4000;
  const support::ScratchFolder folder;
  const std::string library = folder.path("library.so");
  const std::string log = folder.path("log");
  command.insert(command.end(), {"-o", library});
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (!is_source(name) || name.find('/') != std::string_view::npos) continue;
    if (!support::write_file(folder.path(name), contents.text())) {
      throw Error({}, support::system_message("cannot write", folder.path(name)));
    }
    if (name.ends_with(".c")) command.push_back(folder.path(name));
  }
  command.insert(command.end(), flags.begin(), flags.end());

  const bool wants_threads = artifact.attr("c").attr("openmp").integer() != 0;
  Words threaded = command;
  threaded.emplace_back("-fopenmp");
  if (!wants_threads || !run(threaded, log)) {
    if (!run(command, log)) {
      throw Error({}, fmt::format("the C compiler '{}' failed:\n{}", command[0],
                                  support::read_file(log).value_or("").substr(0, kLongestLog)));
    }
    if (wants_threads) warn({}, "the C compiler has no OpenMP, so all loops run on one thread");
  }
  std::optional<std::string> binary = support::read_file(library);
  if (!binary) throw Error({}, fmt::format("the C compiler '{}' made no library", command[0]));
  return *std::move(binary);
}

}  // namespace

std::string describe_sources(Node artifact) {
  std::string text;
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (is_source(name)) text += fmt::format("{} {}\n", name, fingerprint(contents.text()));
  }
  return text;
}

std::string build_library(Node artifact) {
  const Words command = compiler_command();
  Words flags{"-std=c11", "-O2",   "-ffp-contract=off", "-fno-math-errno",    "-fPIC",
              "-shared",  "-pipe", "-Wl,-Bsymbolic",    "-DTENON_HOST_DEVICE"};
  if (option("simde").integer() != 0) flags.emplace_back("-DTENON_SIMDE");
  for (const Node flag : option("flags")) flags.emplace_back(flag.text());
  flags.emplace_back("-lm");

  std::string key =
      fmt::format("{}\n{}{}\n{}", support::join(command, " "), describe_compiler(command),
                  support::join(flags, " "), describe_sources(artifact));
  for (const Node feature : artifact.attr("cpu_features")) key.append(feature.text()).append("\n");
  const Cache cache;
  std::optional<std::string> binary = cache.find(key);
  metric("host.cache_hit", binary ? 1 : 0);
  if (!binary) {
    binary = compile(artifact, command, flags);
    cache.keep(key, *binary);
  }
  return *std::move(binary);
}

}  // namespace tenon::c
