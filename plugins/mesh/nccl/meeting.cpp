#include "nccl/meeting.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <tenon/node.hpp>

namespace tenon::nccl {
namespace {

// The names of its environment variables.
struct Launcher {
  const char* rank;
  const char* size;
  const char* on_host;
  bool starts_mpi;
};

constexpr Launcher kLaunchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", true},
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", false},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", false},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", true}};  // of MPICH and Intel MPI; srun may set two

int number_in(const char* variable) {
  const char* const text = std::getenv(variable);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
}

const Launcher* own_launcher() {
  for (const Launcher& launcher : kLaunchers) {
    if (number_in(launcher.size) > 0) return &launcher;
  }
  return nullptr;
}

}  // namespace

Meeting::Meeting(int64_t ranks) : path_(option("rendezvous").text()) {
  const Launcher* const launcher = own_launcher();
  if (launcher != nullptr)
    place_ = {number_in(launcher->rank), number_in(launcher->size), number_in(launcher->on_host)};
  const bool is_alone = ranks == 1 && place_.size == 1;
  if (!is_alone && path_.empty() && (launcher == nullptr || launcher->starts_mpi)) {
    other_ = acquire<TenonCollectives>(TENON_COLLECTIVES, option("meets_through").text(),
                                       Need::kRequired);
    check(other_->join(other_.call, ranks, &job_));
    place_ = {static_cast<int>(job_.first_local), static_cast<int>(job_.rank_count),
              static_cast<int>(job_.rank_on_host)};
    if (job_.local_count == 1) return;
    other_->leave(job_.self, 1);
    throw Error({}, "nccl.meets_through must name a service that has a process for each rank");
  }
  if (place_.size >= ranks) return;
  throw Error({}, fmt::format("the program needs {} ranks, but the job has {}: start it with "
                              "mpirun, srun or torchrun",
                              ranks, place_.size));
}

Meeting::~Meeting() {
  if (other_) other_->leave(job_.self, is_in_step ? 1 : 0);
}

void Meeting::share(std::span<char> bytes) const {
  if (place_.size == 1) return;
  if (!other_) return share_through_file(bytes);
  std::string own(bytes.begin(), bytes.end());
  const TenonMessage send{0, own.data(), own.size()};
  const TenonMessage receive{0, bytes.data(), bytes.size()};
  const TenonCollective part{sizeof(part),
                             place_.rank,
                             TENON_ALL_REDUCE,
                             0,
                             TENON_REDUCE_MAX,
                             {kDLUInt, 8, 1},
                             &send,
                             1,
                             &receive,
                             1,
                             0,
                             nullptr};
  const TenonCollective* const parts[] = {&part};
  check(other_->run(other_.call, job_.self, parts, 1));
}

void Meeting::share_through_file(std::span<char> bytes) const {
  constexpr int kPollsPerSecond = 50;
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  if (path_.empty())
    throw Error({}, "set nccl.rendezvous to a new file's path, in a folder that all ranks share");
  if (place_.rank == 0) {
    const File file(std::fopen(path_.c_str(), "wbxe"), std::fclose);
    if (file && std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1 &&
        std::fflush(file.get()) == 0) {
      return;
    }
    throw Error({}, fmt::format("cannot create '{}'; it must not exist yet", path_));
  }
  for (int64_t poll = 0; poll <= option("patience").integer() * kPollsPerSecond; ++poll) {
    const File file(std::fopen(path_.c_str(), "rbe"), std::fclose);
    if (file && std::fread(bytes.data(), bytes.size(), 1, file.get()) == 1) return;
    usleep(1'000'000 / kPollsPerSecond);
  }
  throw Error({}, fmt::format("rank 0 has not written '{}'", path_));
}

void Meeting::tidy_up() const {
  if (!other_ && place_.rank == 0 && place_.size > 1) std::remove(path_.c_str());
}

}  // namespace tenon::nccl
