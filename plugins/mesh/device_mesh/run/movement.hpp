// One move, for all the ranks of this process: their transfers, and the collective between them.
#pragma once

#include "device_mesh/run/job.hpp"
#include "device_mesh/run/transfer.hpp"

namespace tenon::device_mesh {

class Movement {
 public:
  // `ends_of` is asked about each of the ranks that has a part in it.
  Movement(const Layouts& layouts, const Move& move, DType dtype, Job& job, LocalMemory& memory,
           const std::function<Transfer::Ends(int64_t rank)>& ends_of);

  void run();

  // The same in two halves, between which its shards and its staging must be left alone.
  void start();
  void finish();

  // Adds the bytes that each rank receives, by its messages.
  void count_into(std::map<int64_t, double>& bytes) const;

 private:
  void pack() const;
  void unpack() const;

  Job& job_;
  LocalMemory& memory_;
  int64_t group_size_;
  std::deque<Transfer> transfers_;
  std::vector<TenonCollective> parts_;
  std::optional<int64_t> ticket_;
};

}  // namespace tenon::device_mesh
