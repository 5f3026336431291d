// The collectives service on NCCL: one rank and one GPU in each process. Messages on the GPU are
// used where they lie. Those in the host's memory are copied to the GPU and back.
#include <fmt/core.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <map>

#include <tenon/draft/collectives.hpp>
#include <tenon/draft/cuda_driver.hpp>

#include "nccl/meeting.hpp"
#include "nccl/ordered_keys.hpp"

namespace tenon::nccl {
namespace {

using collective::Messages;
using namespace cuda_driver;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_IMPORT(member, name) \
  decltype(&name) member = reinterpret_cast<decltype(&name)>(library.symbol(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Nccl {
  SharedLibrary library{{std::string(option("library").text())}, "NCCL needs its library"};
  TENON_IMPORT(error_string, ncclGetErrorString);
  TENON_IMPORT(unique_id, ncclGetUniqueId);
  TENON_IMPORT(init_rank, ncclCommInitRank);
  TENON_IMPORT(split, ncclCommSplit);
  TENON_IMPORT(destroy, ncclCommDestroy);
  TENON_IMPORT(abort, ncclCommAbort);
  TENON_IMPORT(group_start, ncclGroupStart);
  TENON_IMPORT(group_end, ncclGroupEnd);
  TENON_IMPORT(send, ncclSend);
  TENON_IMPORT(receive, ncclRecv);
  TENON_IMPORT(all_gather, ncclAllGather);
  TENON_IMPORT(all_reduce, ncclAllReduce);
  TENON_IMPORT(reduce, ncclReduce);
  TENON_IMPORT(reduce_scatter, ncclReduceScatter);
};

ncclDataType_t type_for(DType dtype) {
  constexpr std::pair<DType, ncclDataType_t> kTypes[] = {
      {kInt8, ncclInt8},        {kUInt8, ncclUint8},     {kInt32, ncclInt32},
      {kUInt32, ncclUint32},    {kInt64, ncclInt64},     {kUInt64, ncclUint64},
      {kFloat16, ncclFloat16},  {kFloat32, ncclFloat32}, {kFloat64, ncclFloat64},
      {kBFloat16, ncclBfloat16}};
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == dtype) return theirs;
  }
  throw Error({}, fmt::format("NCCL cannot reduce {}", dtype.name()));
}

bool are_equal(Messages messages) {
  return std::all_of(messages.begin(), messages.end(),
                     [&](const TenonMessage& each) { return each.bytes == messages[0].bytes; });
}

class Member {
 public:
  Member(int64_t ranks, TenonJob& job) : meeting_(ranks), place_(meeting_.place()) {
    constexpr std::string_view kWayOut =
        "with --set mesh.collectives=mpi ranks share GPUs, and messages pass through the host";
    int gpus = 0;
    driver_.call(cuDeviceGetCount, &gpus);
    // With one, a launcher may be showing each rank just its own.
    if (gpus != 1 && place_.on_host >= gpus) {
      throw Error({}, fmt::format("NCCL needs a GPU for each rank, but this machine has {} for {} "
                                  "ranks or more; {}",
                                  gpus, place_.on_host + 1, kWayOut));
    }
    driver_.call(cuDeviceGet, &gpu_, place_.on_host % gpus);
    driver_.call(cuDevicePrimaryCtxRetain, &context_, gpu_);
    driver_.call(cuCtxSetCurrent, context_);
    ncclUniqueId id{};
    if (place_.rank == 0) check(nccl_.unique_id(&id));
    meeting_.share(id.internal);
    const ncclResult_t joined =
        nccl_.init_rank(&communicators_.emplace_back(), place_.size, id, place_.rank);
    meeting_.tidy_up();
    if (joined == ncclInvalidUsage && gpus == 1)
      throw Error({},
                  fmt::format("NCCL refuses these ranks, as when two have one GPU; {}", kWayOut));
    check(joined);
    driver_.call(cuStreamCreate, &own_stream_, kOrdinaryStream);
    job.rank_count = place_.size;
    job.first_local = place_.rank;
    job.local_count = 1;
    job.rank_on_host = place_.on_host;
  }

  // The host makes the keys.
  static bool takes_memory(const TenonCollective& part) {
    return part.memory_type == kDLCUDA && !OrderedKeys::are_needed_for(part);
  }

  int64_t split(std::span<const int64_t> ranks, size_t group_size) {
    const size_t place = std::find(ranks.begin(), ranks.end(), place_.rank) - ranks.begin();
    const int group =
        place == ranks.size() ? NCCL_SPLIT_NOCOLOR : static_cast<int>(place / group_size);
    ncclComm_t part = nullptr;
    check(nccl_.split(communicators_[0], group, static_cast<int>(place), &part, nullptr));
    communicators_.push_back(part);
    return std::ssize(communicators_) - 1;
  }

  void run(collective::Parts parts) {
    const TenonCollective& part = *parts[0];
    if (part.memory_type == 0) return run_from_host(part);
    // Collectives that run at once on one GPU may wait for each other for ever.
    if (!flights_.empty()) return finish(start(parts));
    issue(part, collective::sends_of(part), collective::receives_of(part), part.stream);
  }

  // On a stream of its own, which first catches up with the caller's.
  int64_t start(collective::Parts parts) {
    const TenonCollective& part = *parts[0];
    if (part.memory_type == 0) return run_from_host(part), 0;
    driver_.call(cuCtxSetCurrent, context_);
    void* event = nullptr;
    driver_.call(cuEventCreate, &event, kEventWithoutTiming);
    flights_[++last_ticket_] = {event, part.stream};
    driver_.call(cuEventRecord, event, part.stream);
    driver_.call(cuStreamWaitEvent, own_stream_, event, 0);
    issue(part, collective::sends_of(part), collective::receives_of(part), own_stream_);
    driver_.call(cuEventRecord, event, own_stream_);
    return last_ticket_;
  }

  void finish(int64_t ticket) {
    const auto flight = flights_.extract(ticket);
    if (flight.empty()) return;
    driver_.call(cuCtxSetCurrent, context_);
    driver_.call(cuStreamWaitEvent, flight.mapped().stream, flight.mapped().ended, 0);
    driver_.call(cuEventDestroy_v2, flight.mapped().ended);
  }

  void leave(bool in_step) {
    driver_.status_of(cuCtxSetCurrent, context_);
    for (auto each = communicators_.rbegin(); each != communicators_.rend(); ++each) {
      if (*each != nullptr) (in_step ? nccl_.destroy : nccl_.abort)(*each);
    }
    for (const Mailbox& box : {outbox_, inbox_}) {
      if (box.start != nullptr) driver_.status_of(cuMemFree_v2, box.start);
    }
    for (const auto& [ticket, flight] : flights_)
      driver_.status_of(cuEventDestroy_v2, flight.ended);
    driver_.status_of(cuStreamDestroy_v2, own_stream_);
    driver_.status_of(cuDevicePrimaryCtxRelease_v2, gpu_);
    meeting_.is_in_step = in_step;
  }

 private:
  struct Mailbox {
    void* start = nullptr;
    uint64_t bytes = 0;
  };

  struct Flight {
    void* ended = nullptr;  // an event
    TenonStream stream = nullptr;
  };

  void run_from_host(const TenonCollective& part) {
    if (!OrderedKeys::are_needed_for(part)) return through_mailboxes(part);
    const OrderedKeys keys(part);
    through_mailboxes(keys.part());
    keys.deliver();
  }

  // On the null stream, which waits for the others.
  void through_mailboxes(const TenonCollective& part) {
    driver_.call(cuCtxSetCurrent, context_);
    const std::vector<TenonMessage> out = on_gpu(collective::sends_of(part), outbox_);
    const std::vector<TenonMessage> in = on_gpu(collective::receives_of(part), inbox_);
    for (size_t index = 0; index < out.size(); ++index) {
      if (out[index].bytes != 0)
        driver_.call(cuMemcpyHtoD_v2, out[index].data, part.sends[index].data, out[index].bytes);
    }
    issue(part, out, in, nullptr);
    driver_.call(cuStreamSynchronize, nullptr);
    for (size_t index = 0; index < in.size(); ++index) {
      if (in[index].bytes != 0)
        driver_.call(cuMemcpyDtoH_v2, part.receives[index].data, in[index].data, in[index].bytes);
    }
  }

  void check(ncclResult_t result) const {
    if (result != ncclSuccess)
      throw Error({}, fmt::format("NCCL failed: {}", nccl_.error_string(result)));
  }

  // The same messages, end to end in the GPU's memory.
  std::vector<TenonMessage> on_gpu(Messages messages, Mailbox& box) const {
    uint64_t total = 1;
    for (const TenonMessage& message : messages) total += message.bytes;
    if (total > box.bytes) {
      if (box.start != nullptr) driver_.call(cuMemFree_v2, std::exchange(box, {}).start);
      driver_.call(cuMemAlloc_v2, &box.start, total);
      box.bytes = total;
    }
    std::vector<TenonMessage> moved(messages.begin(), messages.end());
    auto* next = static_cast<char*>(box.start);
    for (TenonMessage& message : moved) {
      message.data = next;
      next += message.bytes;
    }
    return moved;
  }

  void issue(const TenonCollective& part, Messages out, Messages in, TenonStream stream) const {
    driver_.call(cuCtxSetCurrent, context_);
    check(nccl_.group_start());
    add_to_group(part, out, in, static_cast<cudaStream_t>(stream));
    check(nccl_.group_end());
  }

  // NCCL's all-gather and reduce-scatter need equal counts, so uneven ones are taken apart.
  void add_to_group(const TenonCollective& part, Messages out, Messages in,
                    cudaStream_t stream) const {
    ncclComm_t group = communicators_.at(part.partition);
    if (part.type == TENON_ALL_REDUCE || part.type == TENON_REDUCE_SCATTER)
      return reduce(part, out, in, group, stream);
    if (part.type == TENON_ALL_GATHER && are_equal(in)) {
      return check(
          nccl_.all_gather(out[0].data, in[0].data, out[0].bytes, ncclUint8, group, stream));
    }
    const auto peer = [&](Messages messages, size_t index) {
      return static_cast<int>(part.type == TENON_POINT_TO_POINT ? messages[index].peer : index);
    };
    const bool repeats = part.type == TENON_ALL_GATHER;
    for (size_t index = 0; index < (repeats ? in : out).size(); ++index) {
      const TenonMessage& message = out[repeats ? 0 : index];
      if (message.bytes != 0)
        check(nccl_.send(message.data, message.bytes, ncclUint8, peer(out, index), group, stream));
    }
    for (size_t index = 0; index < in.size(); ++index) {
      if (in[index].bytes != 0)
        check(nccl_.receive(in[index].data, in[index].bytes, ncclUint8, peer(in, index), group,
                            stream));
    }
  }

  void reduce(const TenonCollective& part, Messages out, Messages in, ncclComm_t group,
              cudaStream_t stream) const {
    const ncclDataType_t type = type_for(collective::dtype_of(part));
    const ncclRedOp_t operation =
        std::array{ncclSum, ncclProd, ncclMin, ncclMax}.at(part.reduction);
    const size_t width = collective::dtype_of(part).bytes();
    if (are_equal(out)) {
      const auto collective =
          part.type == TENON_ALL_REDUCE ? nccl_.all_reduce : nccl_.reduce_scatter;
      return check(
          collective(out[0].data, in[0].data, in[0].bytes / width, type, operation, group, stream));
    }
    for (size_t root = 0; root < out.size(); ++root) {
      if (out[root].bytes == 0) continue;
      check(nccl_.reduce(out[root].data, in[0].data, out[root].bytes / width, type, operation,
                         static_cast<int>(root), group, stream));
    }
  }

  Driver driver_{std::string(option("driver").text()),
                 "NCCL needs the CUDA driver; the pipeline mesh-cuda-emulate runs without one"};
  Nccl nccl_;
  Meeting meeting_;
  Place place_;
  int gpu_ = 0;
  void* context_ = nullptr;
  std::vector<ncclComm_t> communicators_;
  Mailbox outbox_;
  Mailbox inbox_;
  TenonStream own_stream_ = nullptr;
  std::map<int64_t, Flight> flights_;
  int64_t last_ticket_ = 0;
};

}  // namespace
}  // namespace tenon::nccl

TENON_COMPONENTS(tenon::collective::collectives<tenon::nccl::Member>("nccl"));
