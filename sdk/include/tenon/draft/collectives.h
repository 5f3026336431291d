/* A DRAFT: this header makes no promise, and may change in any release.
 *
 * The service that moves data among the ranks of a job. A rank stands for one device. */
#ifndef TENON_DRAFT_COLLECTIVES_H
#define TENON_DRAFT_COLLECTIVES_H

#include <dlpack/dlpack.h>
#include <tenon/allocator.h>

#define TENON_COLLECTIVES "tenon.collectives/1"

/* A device may run one program in several processes. It sets this metric to 1 in those whose
 * outputs and errors another process delivers. */
#define TENON_METRIC_FOLLOWER "run.is_follower"

/* A host that may be replaced by several copies of itself, started with the same arguments, sets
 * the first of these environment variables to its process id. The copies get the second. */
#define TENON_ENV_RESTARTABLE "TENON_RESTARTABLE"
#define TENON_ENV_RESTARTED "TENON_RESTARTED"

/* Bytes to or from a rank of the job. */
typedef struct TenonMessage {
  int64_t peer;
  void* data;
  uint64_t bytes;
} TenonMessage;

/* "Each" is one message per member of the group, in its order and end to end in memory. The sizes
 * may differ, and may be 0. */
enum {
  TENON_ALL_GATHER = 0,     /* sends one, receives each */
  TENON_ALL_TO_ALL = 1,     /* sends each, receives each */
  TENON_REDUCE_SCATTER = 2, /* sends each, receives one */
  TENON_ALL_REDUCE = 3,     /* sends one, receives one */
  TENON_POINT_TO_POINT = 4  /* any messages; those between two ranks match in order */
};

/* Each gives a NaN if any rank holds one. */
enum { TENON_REDUCE_SUM = 0, TENON_REDUCE_PROD = 1, TENON_REDUCE_MIN = 2, TENON_REDUCE_MAX = 3 };

/* One rank's part in a collective. What it sends never overlaps what it receives. */
typedef struct TenonCollective {
  uint64_t size;
  int64_t rank;
  int64_t type;
  int64_t partition; /* from `split`; 0 has all ranks in one group, and serves point to point */
  int32_t reduction; /* of the two types that reduce, as is `dtype` */
  DLDataType dtype;
  const TenonMessage* sends;
  uint64_t send_count;
  const TenonMessage* receives;
  uint64_t receive_count;

  /* The DLDeviceType of the memory in which the messages lie, or 0 for the host's. In a device's
   * memory the collective follows the work that is on `stream`, and later work there follows it. So
   * `run` and `finish` need not wait. */
  int64_t memory_type;
  TenonStream stream;
} TenonCollective;

typedef struct TenonJob {
  uint64_t size;
  void* self;
  int64_t rank_count;
  int64_t first_local; /* this process runs that rank and the ones that follow it */
  int64_t local_count;
  int64_t rank_on_host; /* this process's place among those of the job on its machine */
} TenonJob;

/* Every process of a job makes the same calls in the same order. */
typedef struct TenonCollectives {
  uint64_t size;

  /* Joins or starts a job of at least that many ranks. To start one it may replace the process, if
   * the host allows that: see TENON_ENV_RESTARTABLE. */
  TenonStatus (*join)(TenonCall* call, int64_t ranks, TenonJob* job);

  /* Forms groups of `group_size` from the ranks listed, group after group. */
  TenonStatus (*split)(TenonCall* call, void* self, const int64_t* ranks, uint64_t rank_count,
                       uint64_t group_size, int64_t* partition);

  /* Runs one collective to its end. There is a part for each local rank that is in a group. */
  TenonStatus (*run)(TenonCall* call, void* self, const TenonCollective* const* parts,
                     uint64_t part_count);

  /* `in_step` is 0 if other processes may be waiting for this one, which must then not wait. */
  void (*leave)(void* self, int32_t in_step);

  /* Optional. Whether it takes such a part, which has no messages yet, in the device's memory that
   * the part names. If not, the caller takes the messages through the host's. */
  int32_t (*takes_memory)(void* self, const TenonCollective* part);

  /* Optional, both or none: `run` in two halves. In between the caller keeps the parts, changes
   * nothing that is sent, and touches nothing that is received. It may run or start others. */
  TenonStatus (*start)(TenonCall* call, void* self, const TenonCollective* const* parts,
                       uint64_t part_count, int64_t* ticket);
  TenonStatus (*finish)(TenonCall* call, void* self, int64_t ticket);

  /* Optional. Called now and then while collectives are under way. It does not wait. */
  TenonStatus (*advance)(TenonCall* call, void* self);
} TenonCollectives;

#endif
