// The collectives service on MPI: one rank in each process, one communicator for each partition.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>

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

// What MPI uses until a collective has ended.
struct Flight {
  explicit Flight(const TenonCollective& part)
      : out(collective::sends_of(part), collective::dtype_of(part).bytes()),
        in(collective::receives_of(part), collective::dtype_of(part).bytes()) {}

  void wait() {
    check(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  }

  Counts out;
  Counts in;
  std::vector<MPI_Request> requests;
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
void finalize(int status, void* /*unused*/) {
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
      on_exit(finalize, nullptr);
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
    job.rank_on_host = rank_on_host();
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
    Flight flight(*parts[0]);
    issue(*parts[0], flight, true);
    flight.wait();
  }

  int64_t start(collective::Parts parts) {
    issue(*parts[0], flights_.try_emplace(++last_ticket_, *parts[0]).first->second, false);
    return last_ticket_;
  }

  void finish(int64_t ticket) {
    flights_.at(ticket).wait();
    flights_.erase(ticket);
  }

  // MPI may do nothing for a collective while it is not called.
  void advance() {
    for (auto& [ticket, flight] : flights_) {
      int is_done = 0;
      check(MPI_Testall(static_cast<int>(flight.requests.size()), flight.requests.data(), &is_done,
                        MPI_STATUSES_IGNORE));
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

  [[nodiscard]] int rank_on_host() const {
    MPI_Comm neighbours = MPI_COMM_NULL;
    check(MPI_Comm_split_type(communicators_[0], MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL,
                              &neighbours));
    int rank = 0;
    check(MPI_Comm_rank(neighbours, &rank));
    check(MPI_Comm_free(&neighbours));
    return rank;
  }

  void issue(const TenonCollective& part, Flight& flight, bool may_block) const {
    if (part.type == TENON_POINT_TO_POINT) return exchange(part, flight);
    const auto call = [&](auto blocking, auto starting, auto... arguments) {
      MPI_Comm group = communicators_.at(part.partition);
      check(may_block ? blocking(arguments..., group)
                      : starting(arguments..., group, &flight.requests.emplace_back()));
    };
    MPI_Datatype type = type_for(collective::dtype_of(part));
    const Counts& out = flight.out;
    const Counts& in = flight.in;
    const void* const from = part.sends[0].data;
    void* const to = part.receives[0].data;
    if (part.type == TENON_ALL_GATHER) {
      return call(MPI_Allgatherv, MPI_Iallgatherv, from, out.sizes[0], type, to, in.sizes.data(),
                  in.starts.data(), type);
    }
    if (part.type == TENON_ALL_TO_ALL) {
      return call(MPI_Alltoallv, MPI_Ialltoallv, from, out.sizes.data(), out.starts.data(), type,
                  to, in.sizes.data(), in.starts.data(), type);
    }
    MPI_Op operation = operation_for(part);
    may_block = may_block || operation == own_operation_;  // `current` serves one at a time
    if (part.type == TENON_REDUCE_SCATTER) {
      return call(MPI_Reduce_scatter, MPI_Ireduce_scatter, from, to, out.sizes.data(), type,
                  operation);
    }
    call(MPI_Allreduce, MPI_Iallreduce, from, to, out.sizes[0], type, operation);
  }

  void exchange(const TenonCollective& part, Flight& flight) const {
    MPI_Datatype type = type_for(collective::dtype_of(part));
    for (size_t index = 0; index < part.receive_count; ++index) {
      const TenonMessage& message = part.receives[index];
      check(MPI_Irecv(message.data, flight.in.sizes[index], type, static_cast<int>(message.peer), 0,
                      communicators_[0], &flight.requests.emplace_back()));
    }
    for (size_t index = 0; index < part.send_count; ++index) {
      const TenonMessage& message = part.sends[index];
      check(MPI_Isend(message.data, flight.out.sizes[index], type, static_cast<int>(message.peer),
                      0, communicators_[0], &flight.requests.emplace_back()));
    }
  }

  int rank_ = 0;
  std::vector<MPI_Comm> communicators_;
  MPI_Op own_operation_ = MPI_OP_NULL;
  std::map<int64_t, Flight> flights_;
  int64_t last_ticket_ = 0;
};

}  // namespace
}  // namespace tenon::mpi

TENON_COMPONENTS(tenon::collective::collectives<tenon::mpi::Member>("mpi"));
