// This process's side of a job, through the collectives service that the option names.
#pragma once

#include <tenon/draft/collectives.h>

#include <tenon/node.hpp>

#include "device_mesh/run/local_memory.hpp"

namespace tenon::device_mesh {

class Job {
 public:
  explicit Job(int64_t ranks)
      : service_(acquire<TenonCollectives>(TENON_COLLECTIVES, option("collectives").text(),
                                           Need::kRequired)) {
    check(service_->join(service_.call, ranks, &job_));
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { service_->leave(job_.self, is_in_step ? 1 : 0); }

  [[nodiscard]] Range local_ranks() const {
    return {job_.first_local, job_.first_local + job_.local_count};
  }

  [[nodiscard]] int64_t rank_on_host() const { return job_.rank_on_host; }

  [[nodiscard]] bool takes_memory(const TenonCollective& part) const {
    return service_->takes_memory != nullptr && service_->takes_memory(job_.self, &part) != 0;
  }

  int64_t split(const Layouts& layouts, size_t mesh_number, int64_t axis) {
    const auto [known, is_new] = partitions_.try_emplace({mesh_number, axis}, 0);
    if (!is_new) return known->second;
    const Mesh& mesh = layouts.meshes()[mesh_number];
    std::vector<int64_t> ranks;
    for (const int64_t first : mesh.group(0, ~only(axis))) {
      for (const int64_t member : mesh.group(first, only(axis)))
        ranks.push_back(mesh.devices[member]);
    }
    check(service_->split(service_.call, job_.self, ranks.data(), ranks.size(), mesh.shape[axis],
                          &known->second));
    return known->second;
  }

  void run(const std::vector<TenonCollective>& parts) {
    if (!parts.empty())
      check(service_->run(service_.call, job_.self, pointers_to(parts).data(), parts.size()));
  }

  // Gives a ticket to finish it with, unless it has ended already.
  std::optional<int64_t> start(const std::vector<TenonCollective>& parts) {
    if (parts.empty() || service_->start == nullptr || service_->finish == nullptr) {
      run(parts);
      return std::nullopt;
    }
    int64_t ticket = 0;
    check(service_->start(service_.call, job_.self, pointers_to(parts).data(), parts.size(),
                          &ticket));
    return ticket;
  }

  void finish(int64_t ticket) { check(service_->finish(service_.call, job_.self, ticket)); }

  void advance() {
    if (service_->advance != nullptr) check(service_->advance(service_.call, job_.self));
  }

  // Element by element, over all processes.
  template <typename Element>
  std::vector<Element> maximum(std::vector<Element> own, DType dtype) {
    std::vector<Element> result(own.size());
    const TenonMessage send{0, own.data(), own.size() * sizeof(Element)};
    const TenonMessage receive{0, result.data(), send.bytes};
    std::vector<TenonCollective> parts;
    for (int64_t rank = local_ranks().start; rank < local_ranks().stop; ++rank) {
      parts.push_back({sizeof(TenonCollective), rank, TENON_ALL_REDUCE, 0, TENON_REDUCE_MAX,
                       to_dlpack(dtype), &send, 1, &receive, 1, 0, nullptr});
    }
    run(parts);
    return result;
  }

  // All processes have come as far, and the first one delivers the outputs or the error.
  void agree_to_end() {
    is_in_step = true;
    if (local_ranks().start != 0) metric(TENON_METRIC_FOLLOWER, 1);
  }

  bool is_in_step = false;

 private:
  static std::vector<const TenonCollective*> pointers_to(
      const std::vector<TenonCollective>& parts) {
    std::vector<const TenonCollective*> pointers;
    pointers.reserve(parts.size());
    for (const TenonCollective& part : parts) pointers.push_back(&part);
    return pointers;
  }

  Service<TenonCollectives> service_;
  TenonJob job_{sizeof(TenonJob), nullptr, 0, 0, 0, 0};
  std::map<std::pair<size_t, int64_t>, int64_t> partitions_;
};

}  // namespace tenon::device_mesh
