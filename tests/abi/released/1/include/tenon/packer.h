/* The service that gives buffers offsets, so that those alive together never overlap. */
#ifndef TENON_PACKER_H
#define TENON_PACKER_H

#include <tenon/plugin.h>

#define TENON_PACKER "tenon.packer/1"

/* A buffer is alive during [start, stop). It may have any number of lifetimes, and one offset.
 * During one, its first `free_below` and last `free_above` bytes may serve others. */
typedef struct TenonLifetime {
  uint64_t buffer;
  int64_t start;
  int64_t stop;
  uint64_t free_below;
  uint64_t free_above;
} TenonLifetime;

/* Two buffers that may not overlap, whatever their lifetimes. */
typedef struct TenonConflict {
  uint64_t first;
  uint64_t second;
} TenonConflict;

typedef struct TenonPackProblem {
  uint64_t size;
  const uint64_t* bytes;      /* per buffer */
  const uint64_t* alignments; /* per buffer; at least 1 */
  const int64_t* pins;        /* null, or per buffer an offset that it must have, or -1 */
  uint64_t buffer_count;
  const TenonLifetime* lifetimes;
  uint64_t lifetime_count;
  const TenonConflict* conflicts;
  uint64_t conflict_count;
  int64_t capacity;   /* any plan this low will do; -1 asks for the lowest */
  double effort;      /* a multiple of the usual budget; 0 is heuristics alone */
  TenonStr algorithm; /* empty: the packer's best */
} TenonPackProblem;

/* There is always a valid plan, the best found. If it is above the capacity, then fitting is
 * impossible if the lower bound is too, and otherwise the budget ran out. */
typedef struct TenonPackResult {
  uint64_t size;
  uint64_t* offsets;    /* the caller's array, with room for every buffer */
  uint64_t height;      /* the largest end address */
  uint64_t lower_bound; /* no plan is lower */
} TenonPackResult;

typedef struct TenonPacker {
  uint64_t size;

  /* The pins must be aligned and agree with each other. Unless the user cancels, the same problem
   * always gives the same plan. */
  TenonStatus (*pack)(TenonCall* call, const TenonPackProblem* problem, TenonPackResult* result);
} TenonPacker;

#endif
