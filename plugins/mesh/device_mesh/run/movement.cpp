#include "device_mesh/run/movement.hpp"

#include <tenon/draft/collectives.hpp>

namespace tenon::device_mesh {

Movement::Movement(const Layouts& layouts, const Move& move, DType dtype, Job& job,
                   LocalMemory& memory, const std::function<Transfer::Ends(int64_t rank)>& ends_of)
    : job_(job), memory_(memory), group_size_(layouts.mesh_of(move.to).shape[move.axis]) {
  TenonCollective part{};
  part.size = sizeof(part);
  part.type = static_cast<int64_t>(move.motion);
  part.partition = move.is_named() ? job.split(layouts, layouts[move.to].mesh, move.axis) : 0;
  part.reduction = layouts[move.reduces() ? move.from : move.to].reduction;
  part.dtype = to_dlpack(dtype);
  part.memory_type = memory.type();
  if (move.motion != Motion::kLocal && !job.takes_memory(part)) part.memory_type = 0;
  if (part.memory_type != 0) part.stream = memory.stream();
  for (part.rank = job.local_ranks().start; part.rank < job.local_ranks().stop; ++part.rank) {
    if (layouts.mesh_of(move.from).position_of(part.rank) < 0 &&
        layouts.mesh_of(move.to).position_of(part.rank) < 0) {
      continue;
    }
    const Transfer& transfer = transfers_.emplace_back(
        layouts, move, dtype, part.rank, ends_of(part.rank), memory, part.memory_type == 0);
    if (move.motion != Motion::kLocal) parts_.push_back(transfer.with_messages(part));
  }
}

void Movement::pack() const {
  for (const Transfer& transfer : transfers_) transfer.pack();
  if (!parts_.empty() && parts_[0].memory_type == 0) memory_.wait();
}

void Movement::unpack() const {
  for (const Transfer& transfer : transfers_) transfer.unpack();
}

void Movement::run() {
  pack();
  job_.run(parts_);
  unpack();
}

void Movement::start() {
  pack();
  ticket_ = job_.start(parts_);
}

void Movement::finish() {
  if (const auto ticket = std::exchange(ticket_, std::nullopt)) job_.finish(*ticket);
  unpack();
}

// A reduction is priced as a ring would carry it.
void Movement::count_into(std::map<int64_t, double>& bytes) const {
  const auto members = static_cast<double>(group_size_);
  for (const TenonCollective& part : parts_) {
    const bool reduces = part.type == TENON_ALL_REDUCE || part.type == TENON_REDUCE_SCATTER;
    double received = 0;
    for (const TenonMessage& message : collective::receives_of(part)) {
      if (reduces || message.peer != part.rank) received += static_cast<double>(message.bytes);
    }
    if (reduces) received *= members - 1;
    bytes[part.rank] += part.type == TENON_ALL_REDUCE ? 2 * received / members : received;
  }
}

}  // namespace tenon::device_mesh
