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

template <typename Member>
void add_overlap(TenonCollectives& table) {
  table.start = [](TenonCall* call, void* self, const TenonCollective* const* parts, uint64_t count,
                   int64_t* ticket) {
    return guarded(call, [&] { *ticket = static_cast<Member*>(self)->start({parts, count}); });
  };
  table.finish = [](TenonCall* call, void* self, int64_t ticket) {
    return guarded(call, [&] { static_cast<Member*>(self)->finish(ticket); });
  };
  if constexpr (requires { &Member::advance; }) {
    table.advance = [](TenonCall* call, void* self) {
      return guarded(call, [&] { static_cast<Member*>(self)->advance(); });
    };
  }
}

// The class is one process's side of a job. It is made from `(int64_t ranks, TenonJob& job)` and
// fills in the job's ranks. It has `int64_t split(std::span<const int64_t> ranks, size_t
// group_size)`, `run(Parts)` and `leave(bool in_step)`, which must not throw. It may also have
// `static bool takes_memory(const TenonCollective&)`, `int64_t start(Parts)` with `finish(int64_t
// ticket)`, and `advance()`.
template <typename Member>
Component collectives(std::string_view name) {
  static const TenonCollectives kTable = [] {
    TenonCollectives table{};
    table.size = sizeof(TenonCollectives);
    table.join = [](TenonCall* call, int64_t ranks, TenonJob* job) {
      return guarded(call, [&] { job->self = new Member(ranks, *job); });
    };
    table.split = [](TenonCall* call, void* self, const int64_t* ranks, uint64_t count,
                     uint64_t group_size, int64_t* partition) {
      return guarded(call, [&] {
        *partition = static_cast<Member*>(self)->split({ranks, count}, group_size);
      });
    };
    table.run = [](TenonCall* call, void* self, const TenonCollective* const* parts,
                   uint64_t count) {
      return guarded(call, [&] { static_cast<Member*>(self)->run({parts, count}); });
    };
    table.leave = [](void* self, int32_t in_step) {
      static_cast<Member*>(self)->leave(in_step != 0);
      delete static_cast<Member*>(self);
    };
    if constexpr (requires { &Member::takes_memory; }) {
      table.takes_memory = [](void* /*self*/, const TenonCollective* part) -> int32_t {
        return Member::takes_memory(*part) ? 1 : 0;
      };
    }
    if constexpr (requires { &Member::start; }) add_overlap<Member>(table);
    return table;
  }();
  return {TENON_COLLECTIVES, name, &kTable};
}

}  // namespace tenon::collective
