/* Tells whether this machine's processor has what an instruction set needs. The service is named
 * after the instruction set. Without one, code for it is never chosen as `native`. */
#ifndef TENON_DRAFT_CPU_PROBE_H
#define TENON_DRAFT_CPU_PROBE_H

#include <tenon/plugin.h>

#define TENON_CPU_PROBE "tenon.cpu_probe/1"

typedef struct TenonCpuProbe {
  uint64_t size;

  /* `feature` is one of the instruction set's `features`. Gives 0 also for one that is unknown. */
  int32_t (*has)(TenonStr feature);
} TenonCpuProbe;

#endif
