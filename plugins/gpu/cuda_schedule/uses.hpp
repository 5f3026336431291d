// How the body of a nest uses each storage, and moving those uses to registers.
#pragma once

#include "cuda_schedule/host.hpp"

namespace tenon::cuda_schedule {

struct Use {
  Node site;  // a load or a store
  Node index;
  bool is_certain = false;  // it happens whenever the body runs
};

struct Storage {
  Buffer view;
  std::vector<Use> uses;  // in the order in which they happen
  bool is_written = false;
  bool is_plain = true;   // only scalar loads and stores of one dtype reach it, by its own pointer
  bool is_inner = false;  // the body declares a view of it
  bool has_one_index = true;

  [[nodiscard]] Node index() const { return uses.front().index; }
  [[nodiscard]] bool starts_with_store() const {
    return uses.front().is_certain && uses.front().site.is<Store>();
  }
};

std::vector<Storage> storages_in(Node body, Host& host);

bool is_same_index(Node a, Node b, analysis::Bounds& bounds);

// The variables that the code binds.
NodeSet bound_in(Node code);

// Whether the index grows by 1 with the counter, and all else moves it by multiples of `lanes`.
bool is_aligned_run(Node index, Node counter, int64_t lanes, analysis::Bounds& bounds);

// The most neighbouring values of the counter whose accesses fit one aligned vector each.
int widest_lanes(Node body, Node counter, Host& host);

// Makes these uses go to one element of another buffer.
Node redirected(Node body, const std::vector<Use>& uses, Buffer to, Node index);

// Storage that only passes a value within one iteration becomes a register.
PerfectNest without_temporaries(PerfectNest nest, Host& host);

// Makes one counter of the innermost two, for as long as no index needs them apart.
PerfectNest with_merged_counters(PerfectNest nest, Host& host);

// Runs the body for independent values of `lane` from 0 to `lanes`. What it reads or writes in
// aligned runs passes through registers, with one access for all the lanes.
Node in_vectors(Node body, Node lane, int lanes, Host& host);

}  // namespace tenon::cuda_schedule
