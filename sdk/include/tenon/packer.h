/* The service that gives buffers offsets, so that those alive together never overlap. */
#ifndef TENON_PACKER_H
#define TENON_PACKER_H

#include <tenon/plugin.h>

#define TENON_PACKER "tenon.packer/1"

/* A buffer is alive during [start, stop). It may have any number of lifetimes, and one offset. */
typedef struct TenonLifetime {
  uint64_t buffer;
  int64_t start;
  int64_t stop;
} TenonLifetime;

typedef struct TenonPackProblem {
  uint64_t size;
  const uint64_t* bytes;      /* per buffer */
  const uint64_t* alignments; /* per buffer; at least 1 */
  uint64_t buffer_count;
  const TenonLifetime* lifetimes;
  uint64_t lifetime_count;
  TenonStr algorithm; /* empty: the packer's best */
} TenonPackProblem;

typedef struct TenonPackResult {
  uint64_t size;
  uint64_t* offsets;    /* the caller's array, with room for every buffer */
  uint64_t height;      /* the largest end address */
  uint64_t lower_bound; /* no plan is lower */
} TenonPackResult;

typedef struct TenonPacker {
  uint64_t size;

  /* Makes the height small. The same problem always gives the same plan. */
  TenonStatus (*pack)(TenonCall* call, const TenonPackProblem* problem, TenonPackResult* result);
} TenonPacker;

#endif
