// Collectives among ranks that are all in this process. It sees every side of each, so it also
// checks what elsewhere would be a hang: that all members take part, and that their messages match.
// It ends a started collective as late as it may, and checks that its messages were left alone.
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include <tenon/draft/collective_reductions.hpp>
#include <tenon/draft/collectives.hpp>
#include "device_mesh/run/devices.hpp"

namespace tenon::device_mesh {
namespace {

using collective::Parts;

void require(bool holds) {
  if (!holds) throw std::logic_error("the ranks do not agree on a collective");
}

void deliver(const TenonMessage& from, const TenonMessage& to) {
  require(from.bytes == to.bytes);
  if (from.bytes != 0) std::memcpy(to.data, from.data, from.bytes);
}

void point_to_point(Parts parts) {
  std::map<std::pair<int64_t, int64_t>, std::deque<TenonMessage>> pending;
  for (const TenonCollective* part : parts) {
    for (const TenonMessage& message : collective::sends_of(*part))
      pending[{part->rank, message.peer}].push_back(message);
  }
  for (const TenonCollective* part : parts) {
    for (const TenonMessage& message : collective::receives_of(*part)) {
      std::deque<TenonMessage>& queue = pending[{message.peer, part->rank}];
      require(!queue.empty());
      deliver(queue.front(), message);
      queue.pop_front();
    }
  }
  for (const auto& [ends, queue] : pending) require(queue.empty());
}

void within_group(Parts group) {
  const TenonCollective& first = *group[0];
  const bool sends_each = first.type == TENON_ALL_TO_ALL || first.type == TENON_REDUCE_SCATTER;
  const bool reduces = first.type == TENON_ALL_REDUCE || first.type == TENON_REDUCE_SCATTER;
  const DType dtype = collective::dtype_of(first);
  for (const TenonCollective* part : group) {
    require(part->type == first.type && part->reduction == first.reduction &&
            collective::dtype_of(*part) == dtype &&
            part->send_count == (sends_each ? group.size() : 1) &&
            part->receive_count == (reduces ? 1 : group.size()));
  }
  for (size_t target = 0; target < group.size(); ++target) {
    const TenonMessage* const into = group[target]->receives;
    if (first.type == TENON_ALL_REDUCE && target > 0) {
      if (into->data != first.receives->data) deliver(*first.receives, *into);
      continue;
    }
    for (size_t source = 0; source < group.size(); ++source) {
      const TenonMessage& message = group[source]->sends[sends_each ? target : 0];
      if (!reduces || source == 0) {
        deliver(message, into[source]);
        continue;
      }
      require(message.bytes == into->bytes);
      collective::reduce_into(into->data, message.data, message.bytes / dtype.bytes(), dtype,
                              first.reduction);
    }
  }
}

std::string contents_of(Parts parts) {
  std::string bytes;
  for (const TenonCollective* part : parts) {
    for (const auto messages : {collective::sends_of(*part), collective::receives_of(*part)}) {
      for (const TenonMessage& message : messages)
        bytes.append(static_cast<const char*>(message.data), message.bytes);
    }
  }
  return bytes;
}

class Loopback {
 public:
  Loopback(int64_t ranks, TenonJob& job)
      : partitions_{{std::vector<int64_t>(ranks), static_cast<size_t>(ranks)}} {
    std::iota(partitions_[0].ranks.begin(), partitions_[0].ranks.end(), 0);
    job.rank_count = job.local_count = ranks;
    job.first_local = 0;
  }

  int64_t split(std::span<const int64_t> ranks, size_t group_size) {
    partitions_.push_back({{ranks.begin(), ranks.end()}, group_size});
    return std::ssize(partitions_) - 1;
  }

  void run(Parts parts) const {
    if (parts[0]->type == TENON_POINT_TO_POINT) return point_to_point(parts);
    const Partition& partition = partitions_.at(parts[0]->partition);
    std::map<int64_t, const TenonCollective*> by_rank;
    for (const TenonCollective* part : parts) by_rank[part->rank] = part;
    std::vector<const TenonCollective*> group;
    for (const int64_t rank : partition.ranks) {
      require(group.emplace_back(by_rank[rank]) != nullptr);
      if (group.size() < partition.group_size) continue;
      within_group(group);
      group.clear();
    }
  }

  // Whoever reads too early what is to be received gets NaNs, or all bits set.
  int64_t start(Parts parts) {
    for (const TenonCollective* part : parts) {
      for (const TenonMessage& message : collective::receives_of(*part))
        std::fill_n(static_cast<unsigned char*>(message.data), message.bytes, UINT8_MAX);
    }
    flights_[++last_ticket_] = {{parts.begin(), parts.end()}, contents_of(parts)};
    return last_ticket_;
  }

  void finish(int64_t ticket) {
    const Flight flight = std::move(flights_.at(ticket));
    flights_.erase(ticket);
    if (contents_of(flight.parts) != flight.contents)
      throw Error({}, "a message was changed while its collective was under way");
    run(flight.parts);
  }

  void leave(bool /*in_step*/) const {}

 private:
  struct Partition {
    std::vector<int64_t> ranks;
    size_t group_size;
  };

  struct Flight {
    std::vector<const TenonCollective*> parts;
    std::string contents;
  };

  std::vector<Partition> partitions_;
  std::map<int64_t, Flight> flights_;
  int64_t last_ticket_ = 0;
};

}  // namespace

Component loopback_service(std::string_view name) {
  return collective::collectives<Loopback>(name);
}

}  // namespace tenon::device_mesh
