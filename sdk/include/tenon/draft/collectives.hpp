// Turns a C++ class into a collectives service (tenon/draft/collectives.h).
#pragma once

#include <tenon/draft/collectives.h>

#include <span>
#include <tenon/components.hpp>

namespace tenon::collective {

using Parts = std::span<const TenonCollective* const>;
using Messages = std::span<const TenonMessage>;

inline Messages sends_of(const TenonCollective& part) { return {part.sends, part.send_count}; }
inline Messages receives_of(const TenonCollective& part) {
  return {part.receives, part.receive_count};
}
inline DType dtype_of(const TenonCollective& part) { return {part.dtype.code, part.dtype.bits}; }

// The class is one process's side of a job. It is made from `(int64_t ranks, TenonJob& job)` and
// fills in the job's ranks. It has `int64_t split(std::span<const int64_t> ranks, size_t
// group_size)`, `run(Parts)` and `leave(bool in_step)`, which must not throw.
template <typename Member>
Component collectives(std::string_view name) {
  static constexpr TenonCollectives kTable{
      sizeof(TenonCollectives),
      [](TenonCall* call, int64_t ranks, TenonJob* job) {
        return guarded(call, [&] { job->self = new Member(ranks, *job); });
      },
      [](TenonCall* call, void* self, const int64_t* ranks, uint64_t count, uint64_t group_size,
         int64_t* partition) {
        return guarded(call, [&] {
          *partition = static_cast<Member*>(self)->split({ranks, count}, group_size);
        });
      },
      [](TenonCall* call, void* self, const TenonCollective* const* parts, uint64_t count) {
        return guarded(call, [&] { static_cast<Member*>(self)->run({parts, count}); });
      },
      [](void* self, int32_t in_step) {
        static_cast<Member*>(self)->leave(in_step != 0);
        delete static_cast<Member*>(self);
      }};
  return {TENON_COLLECTIVES, name, &kTable};
}

}  // namespace tenon::collective
