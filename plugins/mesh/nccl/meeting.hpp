// How the ranks of a job learn their places, and get NCCL's id from the first of them: through a
// file, or through another collectives service.
#pragma once

#include <tenon/draft/collectives.h>

#include <span>
#include <string>
#include <tenon/call.hpp>

namespace tenon::nccl {

struct Place {
  int rank = 0;
  int size = 1;
  int on_host = 0;
};

class Meeting {
 public:
  // The other service may replace this process by a job of that many.
  explicit Meeting(int64_t ranks);
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting();

  [[nodiscard]] Place place() const { return place_; }

  // Gives all ranks the first one's bytes. The others start with zeros.
  void share(std::span<char> bytes) const;

  // Once all have them.
  void tidy_up() const;

  bool is_in_step = false;

 private:
  void share_through_file(std::span<char> bytes) const;

  std::string path_;
  Place place_;
  Service<TenonCollectives> other_;
  TenonJob job_{sizeof(TenonJob), nullptr, 0, 0, 0, 0};
};

}  // namespace tenon::nccl
