#include "mpi/launch.hpp"

#include <fmt/core.h>
#include <tenon/draft/collectives.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tenon/node.hpp>

namespace tenon::mpi {
namespace {

std::vector<std::string> own_command() {
  std::vector<std::string> words(1);
  std::string path(PATH_MAX, 0);
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  std::FILE* const file = length > 0 ? std::fopen("/proc/self/cmdline", "rbe") : nullptr;
  if (file == nullptr) throw Error({}, "cannot start the ranks: /proc/self cannot be read");
  for (int byte = std::fgetc(file); byte != EOF; byte = std::fgetc(file)) {
    if (byte == 0) {
      words.emplace_back();
    } else {
      words.back().push_back(static_cast<char>(byte));
    }
  }
  std::fclose(file);
  words.pop_back();
  words.at(0) = path.substr(0, length);
  return words;
}

}  // namespace

bool is_launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(name) != nullptr) return true;
  }
  return false;
}

void restart_as_job(int64_t ranks) {
  const char* const allowed = std::getenv(TENON_ENV_RESTARTABLE);
  if (allowed == nullptr || allowed != std::to_string(getpid()) ||
      std::getenv(TENON_ENV_RESTARTED) != nullptr) {
    throw Error(
        {},
        fmt::format("this process is in no MPI job, and cannot start one, as when an input is a "
                    "pipe: start it with `mpirun -n {}`, or use --set mesh.collectives=loopback",
                    ranks));
  }
  // Defaults that the user's environment overrides. On one machine, shared memory is the transport.
  for (const auto& [name, value] : {std::pair{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
                                    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                                    {"OMPI_MCA_mpi_yield_when_idle", "1"},
                                    {"OMPI_MCA_plm_rsh_agent", ""},
                                    {"OMPI_MCA_pml", "ob1"},
                                    {"OMPI_MCA_btl", "self,vader"},
                                    {"OMPI_MCA_orte_execute_quiet", "1"},
                                    {TENON_ENV_RESTARTED, "1"}}) {
    setenv(name, value, 0);
  }
  std::vector<std::string> words{std::string(option("launcher").text()), "-n",
                                 std::to_string(ranks)};
  for (const Node flag : option("flags")) words.emplace_back(flag.text());
  for (const std::string& word : own_command()) words.push_back(word);
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  std::fflush(nullptr);
  execvp(pointers[0], pointers.data());
  throw Error({}, fmt::format("cannot start '{}': {}", words[0], std::strerror(errno)));
}

}  // namespace tenon::mpi
