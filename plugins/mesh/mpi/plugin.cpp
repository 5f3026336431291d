// The collectives service on MPI: one rank in each process, one communicator for each partition.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include <tenon/draft/collective_reductions.hpp>
#include <tenon/draft/collectives.hpp>
#include "mpi/launch.hpp"

namespace tenon::mpi {
namespace {

using collective::Messages;

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, 0);
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error({}, "MPI failed: " + text.substr(0, length));
}

int count_of(uint64_t bytes, int64_t width) {
  if (bytes / width <= INT_MAX) return static_cast<int>(bytes / width);
  throw Error({}, fmt::format("{} bytes are more elements than MPI moves at once", bytes));
}

struct Counts {
  std::vector<int> sizes;
  std::vector<int> starts;

  Counts(Messages messages, int64_t width) {
    uint64_t total = 0;
    for (const TenonMessage& message : messages) {
      starts.push_back(count_of(total, width));
      sizes.push_back(count_of(message.bytes, width));
      total += message.bytes;
    }
  }
};

// MPI's own operations serve sums and products of float32 and float64. It has none for 16-bit
// floats, its vectorized ones saturate narrow integers, and its minimum and maximum may drop a NaN,
// so all else is reduced here.
struct OwnReduction {
  DType dtype;
  int32_t reduction = 0;
};
thread_local OwnReduction current;

void reduce(void* part, void* total, int* count, MPI_Datatype* /*type*/) {
  collective::reduce_into(total, part, *count, current.dtype, current.reduction);
}

bool has_left_in_step = false;

// Finalizing waits for all ranks. One that fails alone just exits, and the launcher ends the rest.
void finish(int status, void* /*unused*/) {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0 && (status == 0 || has_left_in_step)) MPI_Finalize();
}

class Member {
 public:
  Member(int64_t ranks, TenonJob& job) {
    int is_initialized = 0;
    MPI_Initialized(&is_initialized);
    if (is_initialized == 0) {
      if (!is_launched()) restart_as_job(ranks);
      int level = 0;
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
      on_exit(finish, nullptr);
    }
    has_left_in_step = false;
    int size = 0;
    check(MPI_Comm_size(MPI_COMM_WORLD, &size));
    if (size < ranks)
      throw Error({},
                  fmt::format("the program needs {} ranks, but the MPI job has {}", ranks, size));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    check(MPI_Comm_dup(MPI_COMM_WORLD, &communicators_.emplace_back()));
    check(MPI_Comm_set_errhandler(communicators_[0], MPI_ERRORS_RETURN));
    check(MPI_Op_create(reduce, 1, &own_operation_));
    job.rank_count = size;
    job.first_local = rank_;
    job.local_count = 1;
  }

  int64_t split(std::span<const int64_t> ranks, size_t group_size) {
    const size_t place = std::find(ranks.begin(), ranks.end(), rank_) - ranks.begin();
    const int group = place == ranks.size() ? MPI_UNDEFINED : static_cast<int>(place / group_size);
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(communicators_[0], group, static_cast<int>(place), &part));
    communicators_.push_back(part);
    return std::ssize(communicators_) - 1;
  }

  void run(collective::Parts parts) const {
    const TenonCollective& part = *parts[0];
    MPI_Comm group = communicators_.at(part.partition);
    const DType dtype = collective::dtype_of(part);
    MPI_Datatype type = type_for(dtype);
    const Counts out(collective::sends_of(part), dtype.bytes());
    const Counts in(collective::receives_of(part), dtype.bytes());
    if (part.type == TENON_POINT_TO_POINT) return exchange(part, out, in);
    const void* const from = part.sends[0].data;
    void* const to = part.receives[0].data;
    switch (part.type) {
      case TENON_ALL_GATHER:
        return check(MPI_Allgatherv(from, out.sizes[0], type, to, in.sizes.data(), in.starts.data(),
                                    type, group));
      case TENON_ALL_TO_ALL:
        return check(MPI_Alltoallv(from, out.sizes.data(), out.starts.data(), type, to,
                                   in.sizes.data(), in.starts.data(), type, group));
      case TENON_REDUCE_SCATTER:
        return check(
            MPI_Reduce_scatter(from, to, out.sizes.data(), type, operation_for(part), group));
      default:
        return check(MPI_Allreduce(from, to, out.sizes[0], type, operation_for(part), group));
    }
  }

  void leave(bool in_step) {
    has_left_in_step = in_step;
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (!in_step || is_finalized != 0) return;
    MPI_Op_free(&own_operation_);
    for (MPI_Comm& communicator : communicators_) {
      if (communicator != MPI_COMM_NULL) MPI_Comm_free(&communicator);
    }
  }

 private:
  static MPI_Datatype type_for(DType dtype) {
    if (dtype == kFloat32) return MPI_FLOAT;
    if (dtype == kFloat64) return MPI_DOUBLE;
    if (dtype.bits <= 16) return dtype.bits == 8 ? MPI_UINT8_T : MPI_UINT16_T;
    return dtype.bits == 32 ? MPI_UINT32_T : MPI_UINT64_T;
  }

  [[nodiscard]] MPI_Op operation_for(const TenonCollective& part) const {
    current = {collective::dtype_of(part), part.reduction};
    const bool is_native = current.dtype == kFloat32 || current.dtype == kFloat64;
    if (!is_native || part.reduction >= TENON_REDUCE_MIN) return own_operation_;
    return part.reduction == TENON_REDUCE_SUM ? MPI_SUM : MPI_PROD;
  }

  void exchange(const TenonCollective& part, const Counts& out, const Counts& in) const {
    MPI_Datatype type = type_for(collective::dtype_of(part));
    std::vector<MPI_Request> requests(part.receive_count + part.send_count);
    for (size_t index = 0; index < part.receive_count; ++index) {
      const TenonMessage& message = part.receives[index];
      check(MPI_Irecv(message.data, in.sizes[index], type, static_cast<int>(message.peer), 0,
                      communicators_[0], &requests[index]));
    }
    for (size_t index = 0; index < part.send_count; ++index) {
      const TenonMessage& message = part.sends[index];
      check(MPI_Isend(message.data, out.sizes[index], type, static_cast<int>(message.peer), 0,
                      communicators_[0], &requests[part.receive_count + index]));
    }
    check(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  }

  int rank_ = 0;
  std::vector<MPI_Comm> communicators_;
  MPI_Op own_operation_ = MPI_OP_NULL;
};

}  // namespace
}  // namespace tenon::mpi

TENON_COMPONENTS(tenon::collective::collectives<tenon::mpi::Member>("mpi"));
