#include "c/compiler.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>
#include <vector>

#include "c/cache.hpp"
#include "c/targets.hpp"
#include "support/c_printer.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace tenon::c {
namespace {

using support::find_program;
using support::split;
using support::Words;

std::string_view environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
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
bool run(const Words& command, const std::string& log) {
  return support::run_program(command, {"the C compiler", log}) == support::Ending::kSucceeded;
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
  if (option("simde").integer() == 0) {
    Words features;
    for (const Node feature : artifact.attr("cpu_features")) features.emplace_back(feature.text());
    for (const std::string& flag : thread_flags(features)) threaded.push_back(flag);
  }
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
    cache.trim(option("cache_bytes").integer());
  }
  return *std::move(binary);
}

}  // namespace tenon::c
