// This process's side of a job, through the collectives service that the option names.
#pragma once

#include <tenon/draft/collectives.h>

#include <tenon/node.hpp>

#include "device_mesh/layout.hpp"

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

  int64_t split(const Mesh& mesh, int64_t axis) {
    const auto [known, is_new] = partitions_.try_emplace({&mesh, axis}, 0);
    if (!is_new) return known->second;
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
    std::vector<const TenonCollective*> pointers;
    pointers.reserve(parts.size());
    for (const TenonCollective& part : parts) pointers.push_back(&part);
    if (!parts.empty())
      check(service_->run(service_.call, job_.self, pointers.data(), pointers.size()));
  }

  // Element by element, over all processes.
  template <typename Element>
  std::vector<Element> maximum(std::vector<Element> own, DLDataType dtype) {
    std::vector<Element> result(own.size());
    const TenonMessage send{0, own.data(), own.size() * sizeof(Element)};
    const TenonMessage receive{0, result.data(), send.bytes};
    std::vector<TenonCollective> parts;
    for (int64_t rank = local_ranks().start; rank < local_ranks().stop; ++rank) {
      parts.push_back({sizeof(TenonCollective), rank, TENON_ALL_REDUCE, 0, TENON_REDUCE_MAX, dtype,
                       &send, 1, &receive, 1});
    }
    run(parts);
    return result;
  }

  bool is_in_step = false;

 private:
  Service<TenonCollectives> service_;
  TenonJob job_{sizeof(TenonJob), nullptr, 0, 0, 0};
  std::map<std::pair<const Mesh*, int64_t>, int64_t> partitions_;
};

}  // namespace tenon::device_mesh
