// Getting this process into an MPI job.
#pragma once

#include <cstdint>

namespace tenon::mpi {

// Whether a launcher such as mpirun or srun started this process.
bool is_launched();

// Replaces this process by the launcher, which starts that many copies of it on this machine.
[[noreturn]] void restart_as_job(int64_t ranks);

}  // namespace tenon::mpi
