/* A DRAFT: this header makes no promise, and may change in any release.
 *
 * The service that lets a caller keep tensors in a device's memory between runs, as a mesh keeps
 * its shards. Its provider has the name of a device that has a `memory_type`. */
#ifndef TENON_DRAFT_DEVICE_STREAMS_H
#define TENON_DRAFT_DEVICE_STREAMS_H

#include <tenon/allocator.h>

#define TENON_DEVICE_STREAMS "tenon.device_streams/1"

typedef struct TenonRows {
  void* data;
  uint64_t pitch;     /* the bytes from one row's start to the next one's */
  int64_t is_on_host; /* else it lies in the device's memory */
} TenonRows;

/* Of at least one byte. The two sides do not overlap, and are not both on the host. */
typedef struct TenonRowCopy {
  uint64_t size;
  TenonRows from;
  TenonRows to;
  uint64_t row_bytes;
  uint64_t row_count;
} TenonRowCopy;

typedef struct TenonDeviceStreams {
  uint64_t size;

  /* Comes before the device is opened or its memory is used. Where a machine has several such
   * devices, the rank among the machine's processes decides which one this process takes. */
  TenonStatus (*open)(TenonCall* call, int64_t rank_on_host, TenonStream* stream);

  /* Queues a copy. The caller leaves the host's side alone until it has waited. */
  TenonStatus (*copy)(TenonCall* call, TenonStream stream, const TenonRowCopy* copy);

  /* Returns when all that was queued is done. */
  TenonStatus (*wait)(TenonCall* call, TenonStream stream);

  void (*close)(TenonStream stream);
} TenonDeviceStreams;

#endif
